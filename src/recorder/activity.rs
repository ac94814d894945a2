//! Turns CUPTI's activity records into spool records. From CUPTI 11.8 to 13 the records only grew
//! at their end, so one set of offsets reads them all.

use crate::cupti::{self, Cupti, kind};
use crate::format::{put_record, tag};
use crate::os::c_text;
use std::collections::{HashMap, HashSet};

/// Past this many bytes of names the table starts anew, so that a program that compiles kernels forever stays bounded.
const MOST_NAME_BYTES: usize = 16 << 20;

/// A record in a buffer that CUPTI has handed over.
struct Raw(*const u8);

impl Raw {
    fn get<T: Copy>(&self, offset: usize) -> T {
        // SAFETY: `Encoder::encode` makes a `Raw` only of a live record, and reads only fields that its kind has.
        unsafe { self.0.add(offset).cast::<T>().read_unaligned() }
    }

    fn u32s<const N: usize>(&self, offsets: [usize; N]) -> [u64; N] {
        offsets.map(|offset| self.get::<u32>(offset).into())
    }

    fn text(&self, offset: usize) -> &[u8] {
        // SAFETY: the field is a string of CUPTI's, which lives at least as long as the record.
        unsafe { c_text(self.get(offset)) }
    }

    /// A start and a duration. A time that CUPTI lost shows as a start of 0.
    fn interval(&self, offset: usize) -> [u64; 2] {
        let (start, end) = (self.get::<u64>(offset), self.get::<u64>(offset + 8));
        end.checked_sub(start).map_or([0, 0], |duration| [start, duration])
    }
}

#[derive(Default)]
pub struct Encoder {
    pub out: Vec<u8>,
    kernel_ids: HashMap<Vec<u8>, u64>,
    name_bytes: usize,
    names: u64,
    known_calls: HashSet<u64>,
}

impl Encoder {
    fn kernel_id(&mut self, name: &[u8]) -> u64 {
        if let Some(id) = self.kernel_ids.get(name) {
            return *id;
        }
        if self.name_bytes > MOST_NAME_BYTES {
            (self.kernel_ids, self.name_bytes) = (HashMap::new(), 0);
        }
        (self.names, self.name_bytes) = (self.names + 1, self.name_bytes + name.len() + 64);
        self.kernel_ids.insert(name.to_owned(), self.names);
        put_record(&mut self.out, tag::KERNEL_NAME, &[self.names], name);
        self.names
    }

    /// # Safety
    /// `record` must come from `Cupti::records`, whose buffer is still live.
    pub unsafe fn encode(&mut self, cupti: &Cupti, record: *const u8) {
        let raw = Raw(record);
        match raw.get::<u32>(0) {
            kind::CONCURRENT_KERNEL => {
                let ([start, ns], [device, stream, correlation]) = (raw.interval(16), raw.u32s([40, 48, 92]));
                let [gx, gy, gz, bx, by, bz, fixed, dynamic] = raw.u32s([52, 56, 60, 64, 68, 72, 76, 80]);
                let (name, registers) = (self.kernel_id(raw.text(104)), raw.get::<u16>(6).into());
                let fields = [
                    start,
                    ns,
                    device,
                    stream,
                    correlation,
                    name,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    registers,
                    fixed,
                    dynamic,
                ];
                put_record(&mut self.out, tag::KERNEL, &fields, b"");
            }
            copy @ (kind::MEMCPY | kind::PEER_MEMCPY) => {
                let [start, ns] = raw.interval(16);
                let [device, stream, correlation] =
                    raw.u32s([32, 40, if copy == kind::MEMCPY { 44 } else { 60 }]);
                let [route, from, to] = raw.get::<[u8; 3]>(4).map(u64::from);
                put_record(
                    &mut self.out,
                    tag::COPY,
                    &[start, ns, device, stream, correlation, route, from, to, raw.get(8)],
                    b"",
                );
            }
            kind::MEMSET => {
                let ([start, ns], [device, stream, correlation]) = (raw.interval(16), raw.u32s([32, 40, 44]));
                put_record(
                    &mut self.out,
                    tag::MEMSET,
                    &[start, ns, device, stream, correlation, raw.get(8)],
                    b"",
                );
            }
            api @ (kind::RUNTIME | kind::DRIVER) => {
                let (domain, id) = (
                    if api == kind::DRIVER { cupti::DRIVER_DOMAIN } else { cupti::RUNTIME_DOMAIN },
                    raw.get::<u32>(4),
                );
                let name = u64::from(id) << 2 | u64::from(domain);
                if self.known_calls.insert(name) {
                    put_record(&mut self.out, tag::API_NAME, &[name], cupti.call_name(domain, id));
                }
                let ([start, ns], [thread, correlation]) = (raw.interval(8), raw.u32s([28, 32]));
                put_record(&mut self.out, tag::CALL, &[start, ns, thread, correlation, name], b"");
            }
            kind::MEMORY => {
                let [operation, memory, correlation, device] = raw.u32s([4, 8, 12, 52]);
                put_record(
                    &mut self.out,
                    tag::MEMORY,
                    &[raw.get(32), device, correlation, operation, memory, raw.get(16), raw.get(24)],
                    b"",
                );
            }
            kind::DEVICE => {
                let [id, sms, major, minor, clock, warp, warps, blocks, registers, shared] =
                    raw.u32s([112, 44, 104, 108, 36, 32, 52, 56, 64, 60]);
                let fields = [
                    id,
                    sms,
                    major,
                    minor,
                    clock,
                    raw.get(16),
                    raw.get(8),
                    warp,
                    warps,
                    blocks,
                    registers,
                    shared,
                ];
                put_record(&mut self.out, tag::DEVICE, &fields, raw.text(136));
            }
            _ => {}
        }
    }
}
