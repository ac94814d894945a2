//! The little that is done with the GIL, through Python's stable C interface. None of it runs Python code,
//! which torch.compile would try to trace.

use crate::guarded;
use crate::os::{Library, c_text};
use std::ffi::{CStr, c_char, c_int, c_long};
use std::ptr::null;

/// The address of a Python object, or 0.
pub type Object = usize;

const TAKES_A_TUPLE: c_int = 1;

/// `PyMethodDef`
#[repr(C)]
struct Method {
    name: *const c_char,
    function: Callback,
    flags: c_int,
    doc: *const c_char,
}

pub type Callback = unsafe extern "C" fn(Object, Object) -> Object;

pub struct Api {
    none: Object,
    pub add_pending_call: extern "C" fn(extern "C" fn(usize) -> c_int, usize) -> c_int,
    take_gil: extern "C" fn() -> c_int,
    release_gil: unsafe extern "C" fn(c_int),
    fetch_error: unsafe extern "C" fn(*mut Object, *mut Object, *mut Object),
    restore_error: unsafe extern "C" fn(Object, Object, Object),
    clear_error: unsafe extern "C" fn(),
    increase: unsafe extern "C" fn(Object),
    decrease: unsafe extern "C" fn(Object),
    import: unsafe extern "C" fn(*const c_char) -> Object,
    call: unsafe extern "C" fn(Object, Object) -> Object,
    own_dict: unsafe extern "C" fn(Object, usize) -> Object,
    dict_item: unsafe extern "C" fn(Object, *const c_char) -> Object,
    dict_next: unsafe extern "C" fn(Object, *mut isize, *mut Object, *mut Object) -> c_int,
    tuple_item: unsafe extern "C" fn(Object, isize) -> Object,
    append: unsafe extern "C" fn(Object, Object) -> c_int,
    as_text: unsafe extern "C" fn(Object) -> *const c_char,
    as_number: unsafe extern "C" fn(Object) -> c_long,
    from_number: unsafe extern "C" fn(c_long) -> Object,
    new_function: unsafe extern "C" fn(*const Method, Object, Object) -> Object,
    new_weak_reference: unsafe extern "C" fn(Object, Object) -> Object,
}

impl Api {
    /// # Safety
    /// `process` must hold a CPython.
    pub unsafe fn load(process: &Library) -> Option<Self> {
        // SAFETY: each field has that function's signature in Python.h.
        unsafe {
            Some(Self {
                none: process.function(c"_Py_NoneStruct")?,
                add_pending_call: process.function(c"Py_AddPendingCall")?,
                take_gil: process.function(c"PyGILState_Ensure")?,
                release_gil: process.function(c"PyGILState_Release")?,
                fetch_error: process.function(c"PyErr_Fetch")?,
                restore_error: process.function(c"PyErr_Restore")?,
                clear_error: process.function(c"PyErr_Clear")?,
                increase: process.function(c"Py_IncRef")?,
                decrease: process.function(c"Py_DecRef")?,
                import: process.function(c"PyImport_ImportModule")?,
                call: process.function(c"PyObject_CallObject")?,
                own_dict: process.function(c"PyObject_GenericGetDict")?,
                dict_item: process.function(c"PyDict_GetItemString")?,
                dict_next: process.function(c"PyDict_Next")?,
                tuple_item: process.function(c"PyTuple_GetItem")?,
                append: process.function(c"PyList_Append")?,
                as_text: process.function(c"PyUnicode_AsUTF8")?,
                as_number: process.function(c"PyLong_AsLong")?,
                from_number: process.function(c"PyLong_FromLong")?,
                new_function: process.function(c"PyCFunction_NewEx")?,
                new_weak_reference: process.function(c"PyWeakref_NewRef")?,
            })
        }
    }
}

/// The GIL is held while this lives. Afterwards the thread's error is as it was before, whatever failed meanwhile.
pub struct Gil<'a> {
    api: &'a Api,
    state: c_int,
    error: [Object; 3],
}

/// A reference of our own.
pub struct Owned<'a> {
    api: &'a Api,
    pub object: Object,
}

impl Drop for Owned<'_> {
    fn drop(&mut self) {
        // SAFETY: the reference is ours, and it does not outlive the `Gil` that it came from.
        unsafe { (self.api.decrease)(self.object) };
    }
}

impl Drop for Gil<'_> {
    fn drop(&mut self) {
        let [class, value, trace] = self.error;
        // SAFETY: this undoes `take`, on the same thread.
        unsafe {
            (self.api.restore_error)(class, value, trace);
            (self.api.release_gil)(self.state);
        }
    }
}

impl<'a> Gil<'a> {
    /// None of the recorder's locks may be held: a thread that has the GIL may be waiting for one.
    pub fn take(api: &'a Api) -> Self {
        let mut gil = Self { api, state: (api.take_gil)(), error: [0; 3] };
        let [class, value, trace] = &mut gil.error;
        // SAFETY: the GIL is held, and the pointers are to live fields.
        unsafe { (api.fetch_error)(class, value, trace) };
        gil
    }

    /// Takes over the result of a call that returns a new reference.
    fn own(&self, object: Object) -> Option<Owned<'_>> {
        if object == 0 {
            // SAFETY: the GIL is held.
            unsafe { (self.api.clear_error)() };
            return None;
        }
        Some(Owned { api: self.api, object })
    }

    /// # Safety
    /// `object` must be alive, or 0.
    pub unsafe fn hold(&self, object: Object) -> Option<Owned<'_>> {
        // SAFETY: the caller's promise. Python passes over a null pointer.
        unsafe { (self.api.increase)(object) };
        self.own(object)
    }

    /// An entry of an object's `__dict__`. This goes around `__getattr__`, which could run anything.
    pub fn attribute(&self, owner: &Owned, name: &CStr) -> Option<Owned<'_>> {
        // SAFETY: the GIL is held, and the object is alive.
        let dict = self.own(unsafe { (self.api.own_dict)(owner.object, 0) })?;
        self.entry(&dict, name)
    }

    pub fn entry(&self, dict: &Owned, name: &CStr) -> Option<Owned<'_>> {
        // SAFETY: the GIL is held, and the dict keeps its values alive.
        unsafe { self.hold((self.api.dict_item)(dict.object, name.as_ptr())) }
    }

    pub fn item(&self, tuple: &Owned, at: isize) -> Option<Owned<'_>> {
        // SAFETY: the GIL is held, and the tuple keeps its items alive.
        unsafe { self.hold((self.api.tuple_item)(tuple.object, at)) }
    }

    /// What is no integer gives -1.
    pub fn number(&self, object: &Owned) -> c_long {
        // SAFETY: the GIL is held, and the object is alive.
        unsafe {
            let number = (self.api.as_number)(object.object);
            (self.api.clear_error)();
            number
        }
    }

    pub fn import(&self, name: &CStr) -> Option<Owned<'_>> {
        // SAFETY: the GIL is held, and the name is a C string.
        self.own(unsafe { (self.api.import)(name.as_ptr()) })
    }

    /// Without arguments. It must be one of Python's own functions that are written in C.
    pub fn call(&self, function: &Owned) -> Option<Owned<'_>> {
        // SAFETY: the GIL is held, and the function is alive.
        self.own(unsafe { (self.api.call)(function.object, 0) })
    }

    pub fn append(&self, list: &Owned, object: &Owned) {
        // SAFETY: the GIL is held, and both objects are alive.
        unsafe { (self.api.append)(list.object, object.object) };
    }

    pub fn text(&self, object: &Owned) -> String {
        // SAFETY: the GIL is held, and the object is alive. What is no string gives a null pointer and an error.
        unsafe {
            let text = String::from_utf8_lossy(c_text((self.api.as_text)(object.object))).into_owned();
            (self.api.clear_error)();
            text
        }
    }

    /// The entries of a dict that are not `None`. What is no dict has none.
    pub fn entries(&self, dict: &Owned) -> Vec<(String, Owned<'_>)> {
        let mut entries = Vec::new();
        let mut position = 0;
        let [mut key, mut value] = [0; 2];
        // SAFETY: the GIL is held, and the dict keeps each key and value alive while they are used.
        unsafe {
            while (self.api.dict_next)(dict.object, &mut position, &mut key, &mut value) != 0 {
                if value != self.api.none {
                    let name = self.hold(key).map(|key| self.text(&key));
                    entries.extend(name.zip(self.hold(value)));
                }
            }
        }
        entries
    }

    /// A Python function that calls `method` with `number` and the tuple of its arguments.
    pub fn function(&self, method: &'static Function, number: usize) -> Option<Owned<'_>> {
        // SAFETY: the GIL is held, and the definition lives for good.
        unsafe {
            let number = self.own((self.api.from_number)(number as c_long))?;
            self.own((self.api.new_function)(&method.0, number.object, 0))
        }
    }

    /// Has `method` called with the object's address when it dies. That must call `end_watch`.
    pub fn watch(&self, object: &Owned, method: &'static Function) -> Option<()> {
        let callback = self.function(method, object.object)?;
        // SAFETY: the GIL is held, and both objects are alive.
        let reference = self.own(unsafe { (self.api.new_weak_reference)(object.object, callback.object) })?;
        std::mem::forget(reference);
        Some(())
    }
}

/// The definition of a function that Python can call.
pub struct Function(Method);

// SAFETY: its pointers are to constants.
unsafe impl Sync for Function {}

impl Function {
    pub const fn new(name: &'static CStr, function: Callback) -> Self {
        Self(Method { name: name.as_ptr(), function, flags: TAKES_A_TUPLE, doc: null() })
    }
}

/// Runs the body of a `Function`, and returns `None` to Python.
pub fn answer(work: impl FnOnce(&Api) -> Option<()>) -> Object {
    // A function of ours exists only where Python was found.
    let Some(Some(Ok(python))) = super::PYTHON.get() else { return 0 };
    guarded((), || work(&python.api));
    // SAFETY: Python holds the GIL for a call.
    unsafe { (python.api.increase)(python.api.none) };
    python.api.none
}

/// Returns the address of the object that died.
///
/// # Safety
/// The arguments must be those of a running call of a method that was given to `Gil::watch`.
pub unsafe fn end_watch(api: &Api, address: Object, arguments: Object) -> usize {
    // SAFETY: the caller's promise. The one argument is the weak reference that `watch` kept.
    unsafe {
        (api.decrease)((api.tuple_item)(arguments, 0));
        (api.as_number)(address) as usize
    }
}
