//! A variant that is ready to be timed: it compiled, ran a few times, and gave the right answer each time.

use super::buffers::{Buffers, Resident};
use super::loader::{Kernel, Loader};
use super::outcome::Failure;
use crate::live::checks::{Contents, Verdict, Wrong, no_overrun};
use crate::live::cuda::Gpu;
use crate::live::data::npy;
use crate::live::spec::{Argument, Case, Check, Plan, Role};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::rc::Rc;

/// What fills the `out` buffers in each run. The first is NaN in every real type.
const POISONS: [u8; 3] = [0xff, 0xa5, 0xff];

pub struct Trial<'g> {
    /// Its case in the plan.
    pub index: usize,
    pub kernel: Kernel<'g>,
    pub buffers: Vec<Rc<Resident<'g>>>,
    arguments: Vec<u64>,
    /// Those that it passed.
    pub checks: Vec<Check>,
}

/// Runs checks until the first fails.
struct Judge<'p> {
    plan: &'p Plan,
    passed: BTreeSet<Check>,
    wrong: Option<Box<Wrong>>,
}

impl Judge<'_> {
    fn wants(&self, check: Check) -> bool {
        self.wrong.is_none() && !self.plan.skipped.contains(&check)
    }

    fn check(&mut self, check: Check, verdict: impl FnOnce() -> Verdict) {
        if self.wants(check) {
            self.wrong = verdict().err();
            self.passed.insert(check);
        }
    }

    /// Where parts of an output may stay unwritten, they must not trip the other checks.
    fn poison(&self, run: usize) -> u8 {
        if self.plan.skipped.contains(&Check::Written) { 0 } else { POISONS[run] }
    }
}

/// In the first run the guards are NaN, so that a stray read shows. Later each has its own bytes, so that a
/// copy from one guard to another does.
fn guard(run: usize, buffer: usize) -> u8 {
    if run == 0 { 0xff } else { (0x30 + 0x25 * run + buffer) as u8 }
}

impl<'g> Trial<'g> {
    pub fn launch(&self) -> Result<()> {
        self.kernel.function.launch(self.kernel.geometry, &self.arguments)
    }

    /// Runs a kernel on fresh buffers, and returns what each then holds. Inputs are read back only from the first run.
    fn run(&self, gpu: &Gpu, kernel: &Kernel, run: usize, judge: &mut Judge) -> Result<Vec<Option<Vec<u8>>>> {
        for (at, resident) in self.buffers.iter().enumerate() {
            if resident.buffer.role == Role::In && run > 0 && judge.passed.contains(&Check::Unchanged) {
                resident.guards().iter().try_for_each(|span| span.fill(guard(run, at)))?
            } else {
                resident.reset(judge.poison(run), guard(run, at))?
            }
        }
        gpu.finish()?;
        kernel.function.launch(kernel.geometry, &self.arguments)?;
        gpu.finish_within(judge.plan.timeout, 1)?;
        let mut contents = Vec::new();
        for (at, resident) in self.buffers.iter().enumerate() {
            if judge.wants(Check::Overrun) {
                let [before, after] = resident.guards();
                let before = before.read()?;
                let after = after.read()?;
                judge.check(Check::Overrun, || no_overrun(&resident.buffer, &before, &after, guard(run, at)));
            }
            let is_wanted = run == 0 || resident.buffer.role != Role::In;
            contents.push(is_wanted.then(|| resident.data().read()).transpose()?);
        }
        Ok(contents)
    }

    /// The buffers that a run gave contents for, apart from the inputs.
    fn outputs<'a>(&'a self, run: &'a [Option<Vec<u8>>]) -> impl Iterator<Item = Contents<'a>> {
        let held = self.buffers.iter().zip(run).filter(|(resident, _)| resident.buffer.role != Role::In);
        held.filter_map(|(resident, bytes)| {
            Some(Contents { buffer: &resident.buffer, bytes: bytes.as_ref()? })
        })
    }

    /// Holds the outputs of a run against what the user said they should be.
    fn compare(
        &self,
        case: &Case,
        loader: &mut Loader,
        run: &[Option<Vec<u8>>],
        judge: &mut Judge,
    ) -> Result<()> {
        let tolerance = judge.plan.tolerance;
        for output in self.outputs(run) {
            if let Some(bounds) = case.bounds.get(&output.buffer.name) {
                judge.check(Check::Bounds, || output.within(*bounds));
            }
            if let Some(path) = case.expect.get(&output.buffer.name)
                && judge.wants(Check::Expect)
            {
                let (header, expected) = npy::read(path)?;
                anyhow::ensure!(
                    header.count == output.buffer.count,
                    "{} changed while it was in use",
                    path.display()
                );
                judge.check(Check::Expect, || {
                    output.matches(Check::Expect, header.element, &expected, tolerance)
                });
            }
        }
        let launch = match &case.reference {
            Some(launch) if judge.wants(Check::Reference) => launch,
            _ => return Ok(()),
        };
        let mut own = Judge { plan: judge.plan, passed: judge.passed.clone(), wrong: None };
        let kernel = loader.kernel(launch, &case.arguments);
        let expected = kernel
            .and_then(|kernel| self.run(loader.gpu, &kernel, 2, &mut own))
            .context("the reference kernel")?;
        judge.wrong = own.wrong.map(|wrong| {
            Wrong { message: format!("in the reference kernel, {}", wrong.message), ..*wrong }.into()
        });
        for (output, expected) in self.outputs(run).zip(self.outputs(&expected)) {
            judge.check(Check::Reference, || {
                output.matches(Check::Reference, output.buffer.element, expected.bytes, tolerance)
            });
        }
        Ok(())
    }

    fn judge(&self, case: &Case, loader: &mut Loader, judge: &mut Judge) -> Result<()> {
        let gpu = loader.gpu;
        let first = self.run(gpu, &self.kernel, 0, judge)?;
        for (resident, bytes) in self.buffers.iter().zip(&first) {
            let Some((initial, bytes)) = resident.initial.as_ref().zip(bytes.as_ref()) else { continue };
            if resident.buffer.role == Role::In {
                judge.check(Check::Unchanged, || {
                    Contents { buffer: &resident.buffer, bytes }.unchanged(initial)
                });
            }
            if judge.wrong.is_none() && (resident.buffer.role == Role::InOut || bytes != initial) {
                resident.keep_pristine()?;
            }
        }
        let mut later = self.run(gpu, &self.kernel, 1, judge)?;
        for (output, again) in self.outputs(&first).zip(self.outputs(&later)) {
            if output.buffer.role == Role::Out {
                judge.check(Check::Written, || output.written(again.bytes, [POISONS[0], POISONS[1]]));
            }
        }
        for output in self.outputs(&first).filter(|output| output.buffer.element.is_real()) {
            judge.check(Check::Finite, || output.finite());
        }
        self.compare(case, loader, &first, judge)?;
        for run in 1..POISONS.len() {
            if run > 1 && judge.wants(Check::Repeatable) {
                later = self.run(gpu, &self.kernel, run, judge)?;
            }
            for (output, again) in self.outputs(&first).zip(self.outputs(&later)) {
                judge.check(Check::Repeatable, || again.repeats(output.bytes));
            }
        }
        Ok(())
    }

    fn load(case: &Case, index: usize, loader: &mut Loader<'g>, pool: &mut Buffers<'g>) -> Result<Self> {
        let kernel = loader.kernel(&case.launch, &case.arguments)?;
        let mut buffers = Vec::new();
        let value = |argument: &Argument| match argument {
            Argument::Scalar { bytes, .. } => {
                Ok(bytes.iter().rfold(0, |value, byte| value << 8 | u64::from(*byte)))
            }
            Argument::Null => Ok(0),
            Argument::Buffer(buffer) => {
                let resident = pool.get(buffer)?;
                let address = resident.data().address();
                buffers.push(resident);
                Ok(address)
            }
        };
        let arguments = case.arguments.iter().map(value).collect::<Result<_>>()?;
        Ok(Self { index, kernel, buffers, arguments, checks: Vec::new() })
    }

    pub fn prepare(
        plan: &Plan,
        index: usize,
        loader: &mut Loader<'g>,
        pool: &mut Buffers<'g>,
    ) -> Result<Self, Failure> {
        let case = &plan.cases[index];
        let mut judge = Judge { plan, passed: BTreeSet::new(), wrong: None };
        let trial = Self::load(case, index, loader, pool)?;
        trial.judge(case, loader, &mut judge)?;
        match judge.wrong {
            Some(wrong) => Err(wrong.into()),
            None => Ok(Self { checks: judge.passed.into_iter().collect(), ..trial }),
        }
    }
}
