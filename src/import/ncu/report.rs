//! A `.ncu-rep`: after the magic come a file header and then blocks, each a header and a payload of
//! sources and results. Every message has its length before it, so the sources are passed over unread.

use super::messages::{BlockHeader, KernelResult, RuleBody, RuleResult, Sides, Strings, Value, decode};
use super::{Budget, Launch, unit};
use crate::error::Problem;
use crate::import::{damaged, is_cut, truncation};
use crate::limits;
use crate::model::*;
use crate::units::counted;
use anyhow::Result;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};

pub const MAGIC: &[u8] = b"NVR\0";

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn length(source: &mut impl Read) -> io::Result<u32> {
    let mut bytes = [0; 4];
    source.read_exact(&mut bytes).map(|()| u32::from_le_bytes(bytes))
}

fn pass(source: &mut impl Read, bytes: u64, to: &mut impl io::Write) -> io::Result<()> {
    if io::copy(&mut source.take(bytes), to)? < bytes {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}

fn message(source: &mut impl Read) -> Result<Vec<u8>> {
    let length = length(source)?;
    let mut bytes = Vec::new();
    if length as usize > limits::MESSAGE_BYTES {
        return Err(limits::too_large("the length of a message", limits::MESSAGE_BYTES));
    }
    pass(source, length.into(), &mut bytes)?;
    Ok(bytes)
}

/// Links are written `@url:TEXT:ADDRESS@`, `@section:ID:TEXT@` and `@metric:ID:TEXT@`.
fn without_markup(message: &str) -> String {
    let link = |part: &str| match part.splitn(3, ':').collect::<Vec<_>>()[..] {
        ["url", text, address] => Some(format!("{text} ({address})")),
        ["section" | "metric", _, text] | ["metric", text] => Some(text.to_owned()),
        _ => None,
    };
    let mut plain = String::new();
    let mut after_link = true;
    for part in message.split('@') {
        let link = link(part);
        if link.is_none() && !after_link {
            plain.push('@');
        }
        after_link = link.is_some();
        plain.push_str(link.as_deref().unwrap_or(part));
    }
    plain
}

#[derive(Default)]
struct Reader {
    /// Until `name_metrics`, a metric's name is its position in `strings`, which may come after it.
    launches: Vec<Launch>,
    strings: Vec<String>,
    budget: Budget,
    command: Option<String>,
    /// Results for a range or a graph as a whole.
    not_kernels: u64,
}

impl Reader {
    fn rules(&mut self, result: &RuleResult, rules: &mut Vec<Rule>) -> Result<()> {
        for item in decode::<RuleBody>(&result.body)?.items {
            let Some(message) = item.message else { continue };
            self.budget.spend::<Rule>(result.name.len() + message.text.len())?;
            // The words are those of the CSV pages.
            let severity = ["INF", "INF", "WRN", "ERR", "OPT"].get(message.kind as usize).unwrap_or(&"INF");
            rules.push(Rule {
                name: text(&result.name),
                severity: (*severity).to_owned(),
                message: without_markup(&text(&message.text)),
                speedup_pct: item.speedup.and_then(|speedup| speedup.pct).filter(|pct| pct.is_finite()),
            });
        }
        Ok(())
    }

    fn result(&mut self, result: KernelResult) -> Result<()> {
        // The function's name alone is shared by all instances of a template, so it is the last resort.
        let names = [&result.demangled, &result.mangled, &result.function];
        let name = names.into_iter().find(|name| !name.is_empty()).map(|name| text(name));
        let name = name.ok_or_else(|| anyhow::anyhow!("a result has no kernel name"))?;
        self.budget.spend::<(Launch, Profiled)>(name.len() + result.mangled.len())?;
        let sides = |sides: Sides| {
            Some([sides.x.try_into().ok()?, sides.y.try_into().ok()?, sides.z.try_into().ok()?])
        };
        let mut launch = Launch {
            name,
            mangled: result.mangled.starts_with(b"_Z").then(|| text(&result.mangled)),
            grid: result.grid.and_then(sides),
            block: result.block.and_then(sides),
            invocations: 1,
            metrics: Vec::with_capacity(result.metrics.len()),
            ..Launch::default()
        };
        for metric in result.metrics {
            let Value { text: words, float, double, narrow, wide } = metric.value.unwrap_or_default();
            let value =
                double.or(float.map(f64::from)).or(narrow.map(f64::from)).or(wide.map(|wide| wide as f64));
            self.budget.spend::<Metric>(words.as_ref().map_or(0, Vec::len))?;
            launch.metrics.push(Metric {
                name: MetricId::from_index(metric.name as usize),
                value: value.filter(|value| value.is_finite()),
                text: words
                    .map(|words| text(&words))
                    .or(value.filter(|value| !value.is_finite()).map(|value| value.to_string())),
            });
        }
        result.rules.iter().try_for_each(|rule| self.rules(rule, &mut launch.rules))?;
        self.launches.push(launch);
        Ok(())
    }

    fn block(&mut self, source: &mut impl Read) -> Result<()> {
        let header: BlockHeader = decode(&message(source)?)?;
        for string in decode::<Strings>(&header.strings)?.list {
            self.budget.spend::<[MetricName; 3]>(3 * string.len())?;
            self.strings.push(text(&string));
        }
        if let Some(program) =
            header.session.and_then(|session| session.program).filter(|program| !program.path.is_empty())
        {
            self.command =
                Some(format!("{} {}", text(&program.path), text(&program.arguments)).trim().to_owned());
        }
        self.not_kernels +=
            [header.ranges, header.command_lists, header.graphs].map(u64::from).iter().sum::<u64>();
        let mut payload = source.take(header.payload_bytes.into());
        for _ in 0..header.sources {
            let length = length(&mut payload)?;
            pass(&mut payload, length.into(), &mut io::sink())?;
        }
        for _ in 0..header.results {
            self.result(decode(&message(&mut payload)?)?)?;
        }
        let rest = payload.limit();
        Ok(pass(&mut payload, rest, &mut io::sink())?)
    }

    fn blocks(&mut self, source: &mut impl BufRead) -> Result<()> {
        pass(source, MAGIC.len() as u64, &mut io::sink())?;
        message(source)?;
        while !source.fill_buf()?.is_empty() {
            self.block(source)?;
        }
        Ok(())
    }

    /// Drops the metrics whose names never came, and returns how many they were.
    fn name_metrics(&mut self, names: &mut Interner<MetricId, MetricName>) -> u64 {
        let mut ids = vec![None; self.strings.len()];
        let mut nameless = 0;
        for launch in &mut self.launches {
            launch.metrics.retain_mut(|metric| {
                let at = metric.name.index();
                let Some(name) = self.strings.get(at) else {
                    nameless += 1;
                    return false;
                };
                metric.name = *ids[at].get_or_insert_with(|| {
                    names.intern(MetricName {
                        section: String::new(),
                        name: name.clone(),
                        unit: unit::of_metric(name),
                    })
                });
                true
            });
        }
        self.launches.retain(|launch| nameless == 0 || !launch.metrics.is_empty());
        nameless
    }
}

pub fn read(source: impl Read) -> Result<Layer> {
    let mut reader = Reader::default();
    let mut info = LayerInfo::new(Source::Ncu);
    match reader.blocks(&mut BufReader::with_capacity(64 << 10, source)) {
        Ok(()) => {}
        Err(error) if is_cut(&error) => info.warnings.push(truncation("launches")),
        Err(error) if error.is::<Problem>() || error.is::<io::Error>() => return Err(error),
        Err(error) => return Err(damaged(format!("this Nsight Compute report is damaged: {error}"))),
    }
    let mut names = Interner::default();
    let nameless = reader.name_metrics(&mut names);
    if nameless > 0 {
        let message =
            format!("{} dropped, as the report lacks the metric's name.", counted(nameless, "value"));
        info.warnings.push(Warning::new(Diagnostic::LostMetrics, message));
    }
    if reader.not_kernels > 0 {
        let results = counted(reader.not_kernels, "result");
        let message = format!("{results} left out, as it is of a whole range or graph and not of a kernel.");
        info.warnings.push(Warning::new(Diagnostic::NotKernels, message));
    }
    info.command = reader.command;
    super::layer(reader.launches, names, info, "this Nsight Compute report")
}
