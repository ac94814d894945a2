//! What a recording holds, whatever wrote it. Times are integer nanoseconds; names are interned
//! behind typed ids that are local to one [`Layer`].

mod backlog;
mod card;
mod context;
mod counters;
mod device;
mod diagnostic;
mod host;
mod ids;
mod kernel;
mod layer;
mod loads;
mod merge;
mod message;
mod numbered;
mod place;
mod pool;
mod reading;
mod segment;
mod site;
mod work;

pub use backlog::Backlog;
pub use card::Card;
pub use context::{Contexts, Tally, Visit};
pub use counters::{Bound, Counters, Metric, MetricName, Profiled, Rule};
pub use device::{Ceilings, Device, uuid_digits};
pub use diagnostic::{Diagnostic, Loss, Warning};
pub use host::{
    ApiTotal, HostCall, HostCallKind, Label, MemoryEvent, MemoryKind, Pid, Range, RangeKind, Stated, Thread,
};
pub use ids::*;
pub use kernel::{Class, Kernel};
pub use layer::{Coverage, Events, Failure, Layer, LayerInfo, Source};
pub use loads::{CounterSample, Loads, Period, Sampling};
pub use message::{Bandwidth, Group, Message, Operation};
pub use numbered::Numbered;
pub use place::{Line, Owner, owner};
pub use pool::{Amount, Holder, Level, Pool, PoolDraft, Refusal, Request, Rise};
pub use reading::{Neighbours, Reading, Reasons, Vitals};
pub use segment::{Kind, Segment, Segments, Standing, State};
pub use site::{EventAction, EventCall, HostSample, Pause, PauseKind, Site, Toll};
pub use work::{Activity, CopyKind, Lane, Shape, Total, Variant, Work};

/// Nanoseconds: a point on a layer's clock, or a length of time.
pub type Ns = i64;

/// How the texts that users give match names: within them, literally, and in any case.
pub fn contains_text(name: &str, text: &str) -> bool {
    name.to_lowercase().contains(&text.to_lowercase())
}

/// Defines an enum whose variants have fixed words, which sessions and JSON output use.
macro_rules! worded_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$variant_doc])* #[serde(rename = $word)] $variant),+ }

        impl $name {
            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::str::FromStr for $name {
            type Err = anyhow::Error;

            fn from_str(word: &str) -> anyhow::Result<Self> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => anyhow::bail!("{word:?} is not one of: {}", [$($word),+].join(", ")),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.word())
            }
        }
    };
}
pub(crate) use worded_enum;
