//! Keeps the books of one allocator on one GPU, and sums them up in notes.
//!
//! A step allocates thousands of tensors, and the next step does the same again. So no allocation is noted. What is
//! noted is who held the memory at the peak and at a refusal, and which sites hold more and more. A steady program
//! gives next to no notes. The recorder keeps a ledger as the program runs, and `import` keeps one for a trace.
#![allow(dead_code, reason = "the recorder and the importers each use a part")]

use std::collections::HashMap;
use std::hash::BuildHasher;

/// A site's holding is looked at again once it has risen by this part, so a leak of any length has few notes.
const RISE_PART: u64 = 64;
/// A level lasts this part of the time since the first allocation, so a day has about 3,500 of them.
const LEVEL_PART: i64 = 256;
const SHORTEST_LEVEL_NS: i64 = 1_000_000;
/// Beyond this many sites, those that hold nothing are forgotten.
const MOST_IDLE_SITES: usize = 50_000;

/// The site of all whose origin is not known.
pub const NO_SITE: u64 = 0;
/// The address of blocks that cannot be told apart.
pub const NO_ADDRESS: u64 = 0;

/// When and where something was asked for. The ledger only compares sites, and passes `caller` on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Call {
    pub time: i64,
    pub caller: u64,
    pub site: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Held {
    pub bytes: u64,
    pub blocks: u64,
}

/// A site's part in the peak and in the last refusal.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    pub at_peak: Held,
    pub at_refusal: Held,
    /// Whether it has allocated again after a free, as the code of a step does.
    pub recurs: bool,
}

/// A later peak, refusal or share of a site replaces the one before.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact {
    Peak {
        bytes: u64,
        reserved_bytes: u64,
    },
    Refusal {
        requested_bytes: u64,
        bytes: u64,
        reserved_bytes: u64,
        allocations: u64,
    },
    Share(Share),
    /// The site holds more than ever, and has kept what it had. `climb` changes when it gives some back.
    Rise {
        held: Held,
        climb: u64,
    },
    /// The most since the last level, what is held now, and the allocations so far.
    Level {
        most_bytes: u64,
        bytes: u64,
        most_reserved_bytes: u64,
        allocations: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Note {
    pub call: Call,
    pub fact: Fact,
}

/// A site's way up.
#[derive(Default)]
struct Climb {
    /// What it held at its last record, and the least that it has held since.
    record: u64,
    least: u64,
    /// The least between its last two records.
    floor: u64,
    /// Rises are measured against what it has gained over this.
    base: u64,
    number: u64,
}

impl Climb {
    /// Returns whether `bytes` is a record that stands on a higher floor than the last.
    fn reach(&mut self, bytes: u64) -> bool {
        if bytes.saturating_sub(self.record) <= (self.record - self.base) / RISE_PART {
            return false;
        }
        let has_risen = self.least > self.floor;
        self.number += u64::from(self.least < self.floor);
        self.floor = self.least;
        self.record = bytes;
        self.least = bytes;
        has_risen
    }
}

#[derive(Default)]
struct Account {
    held: Held,
    /// `share.at_peak` is right if this is the number of the latest peak. Otherwise `held` has not changed since.
    peak_number: u64,
    share: Share,
    noted: Share,
    has_freed: bool,
    last_call: Call,
    climb: Climb,
}

impl Account {
    /// Comes before every change, so that a new peak need not visit all accounts.
    fn catch_up(&mut self, peak_number: u64) {
        if std::mem::replace(&mut self.peak_number, peak_number) != peak_number {
            self.share.at_peak = self.held;
        }
    }

    fn is_idle(&self) -> bool {
        let shares = [self.share.at_peak, self.share.at_refusal, self.noted.at_peak, self.noted.at_refusal];
        self.held.bytes == 0 && shares.iter().all(|held| held.bytes == 0)
    }
}

struct Block {
    site: u64,
    bytes: u64,
}

#[derive(Default)]
struct Level {
    ends_at: i64,
    most_bytes: u64,
    most_reserved_bytes: u64,
}

#[derive(Default)]
pub struct Ledger<S> {
    /// For the owner to take.
    pub notes: Vec<Note>,
    blocks: HashMap<u64, Block, S>,
    accounts: HashMap<u64, Account, S>,
    accounts_kept: usize,
    bytes: u64,
    reserved_bytes: u64,
    allocations: u64,
    first_time: Option<i64>,
    last_call: Call,
    level: Level,
    peak_bytes: u64,
    peak_number: u64,
    unnoted_peak: Option<Note>,
    has_news: bool,
}

impl<S: BuildHasher> Ledger<S> {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// What the allocator has taken from the driver. It comes before the allocation that it was taken for.
    pub fn set_reserved(&mut self, bytes: u64) {
        self.reserved_bytes = bytes;
        self.level.most_reserved_bytes = self.level.most_reserved_bytes.max(bytes);
    }

    pub fn allocate(&mut self, call: Call, address: u64, bytes: u64) {
        let is_known = address != NO_ADDRESS;
        let call = Call { site: if is_known { call.site } else { NO_SITE }, ..call };
        // A trace can miss a free.
        if is_known && let Some(old) = self.blocks.insert(address, Block { site: call.site, bytes }) {
            self.release(old, 1);
        }
        if self.accounts.len() > MOST_IDLE_SITES + 2 * self.accounts_kept {
            self.accounts.retain(|_, account| !account.is_idle());
            self.accounts_kept = self.accounts.len();
        }
        let account = self.accounts.entry(call.site).or_default();
        account.catch_up(self.peak_number);
        account.held.bytes = account.held.bytes.saturating_add(bytes);
        account.held.blocks += u64::from(is_known);
        account.last_call = call;
        if account.has_freed && !account.share.recurs {
            account.share.recurs = true;
            self.has_news = true;
        }
        if is_known && account.climb.reach(account.held.bytes) {
            let fact = Fact::Rise { held: account.held, climb: account.climb.number };
            self.notes.push(Note { call, fact });
        }

        self.bytes = self.bytes.saturating_add(bytes);
        self.allocations += u64::from(is_known);
        self.last_call = call;
        if self.bytes > self.peak_bytes {
            self.mark_peak();
        }
        self.level.most_bytes = self.level.most_bytes.max(self.bytes);
        if self.first_time.is_none() || call.time >= self.level.ends_at {
            self.end_level();
        }
    }

    fn mark_peak(&mut self) {
        self.peak_bytes = self.bytes;
        self.peak_number += 1;
        let fact = Fact::Peak { bytes: self.bytes, reserved_bytes: self.reserved_bytes };
        self.unnoted_peak = Some(Note { call: self.last_call, fact });
        self.has_news = true;
    }

    /// Forgets all but what is held now, for a reader that gets only the notes from here on.
    pub fn start_over(&mut self, time: i64) {
        for account in self.accounts.values_mut() {
            account.share.at_refusal = Held::default();
            account.noted = Share::default();
            let bytes = account.held.bytes;
            account.climb = Climb { record: bytes, least: bytes, floor: 0, base: bytes, number: 0 };
        }
        self.last_call = Call { time, site: NO_SITE, ..self.last_call };
        self.allocations = 0;
        self.first_time = None;
        self.level =
            Level { ends_at: time, most_bytes: self.bytes, most_reserved_bytes: self.reserved_bytes };
        self.mark_peak();
        self.end_level();
    }

    /// `bytes` counts only for a block that was allocated before the books began.
    pub fn free(&mut self, address: u64, bytes: u64) {
        match self.blocks.remove(&address) {
            Some(block) => self.release(block, 1),
            None => self.release(Block { site: NO_SITE, bytes }, 0),
        }
    }

    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.blocks.keys().copied()
    }

    /// Takes the allocator's word for its total, after reports about blocks that the books do not know were missed.
    pub fn correct(&mut self, bytes: u64) {
        let account = self.accounts.entry(NO_SITE).or_default();
        account.catch_up(self.peak_number);
        account.held.bytes = account.held.bytes.saturating_add(bytes).saturating_sub(self.bytes);
        self.bytes = bytes;
    }

    fn release(&mut self, block: Block, count: u64) {
        let Some(account) = self.accounts.get_mut(&block.site) else { return };
        let bytes = block.bytes.min(account.held.bytes);
        account.catch_up(self.peak_number);
        account.held.bytes -= bytes;
        account.held.blocks = account.held.blocks.saturating_sub(count);
        account.has_freed = true;
        account.climb.least = account.climb.least.min(account.held.bytes);
        self.bytes = self.bytes.saturating_sub(bytes);
    }

    /// The allocator is out of memory.
    pub fn refuse(&mut self, call: Call, requested_bytes: u64) {
        self.accounts.values_mut().for_each(|account| account.share.at_refusal = account.held);
        self.has_news = true;
        self.last_call = call;
        self.finish();
        let Self { bytes, reserved_bytes, allocations, .. } = *self;
        let fact = Fact::Refusal { requested_bytes, bytes, reserved_bytes, allocations };
        self.notes.push(Note { call, fact });
    }

    /// Makes the next rises of every site count, however much it holds. For when a recording's window opens.
    pub fn look_closer(&mut self) {
        self.accounts.values_mut().for_each(|account| account.climb.base = account.climb.record);
    }

    fn end_level(&mut self) {
        let Self { bytes, reserved_bytes, allocations, last_call, .. } = *self;
        let age = last_call.time.saturating_sub(*self.first_time.get_or_insert(last_call.time));
        let ends_at = last_call.time.saturating_add(SHORTEST_LEVEL_NS.max(age / LEVEL_PART));
        let next = Level { ends_at, most_bytes: bytes, most_reserved_bytes: reserved_bytes };
        let Level { most_bytes, most_reserved_bytes, .. } = std::mem::replace(&mut self.level, next);
        let fact = Fact::Level { most_bytes, bytes, most_reserved_bytes, allocations };
        self.notes.push(Note { call: Call { site: NO_SITE, ..last_call }, fact });
    }

    /// Notes the peak and the shares that have changed.
    pub fn sum_up(&mut self) {
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        for account in self.accounts.values_mut() {
            account.catch_up(self.peak_number);
            if std::mem::replace(&mut account.noted, account.share) != account.share {
                self.notes.push(Note { call: account.last_call, fact: Fact::Share(account.share) });
            }
        }
        self.notes.extend(self.unnoted_peak.take());
    }

    /// Notes all that is not noted yet.
    pub fn finish(&mut self) {
        self.sum_up();
        self.end_level();
    }
}

/// The numbers of a note in a spool: its call, its kind, and five for its fact.
pub type Fields = [u64; 9];

impl Note {
    pub fn to_fields(self) -> Fields {
        let [kind, a, b, c, d, e] = match self.fact {
            Fact::Peak { bytes, reserved_bytes } => [0, bytes, reserved_bytes, 0, 0, 0],
            Fact::Refusal { requested_bytes, bytes, reserved_bytes, allocations } => {
                [1, requested_bytes, bytes, reserved_bytes, allocations, 0]
            }
            Fact::Share(Share { at_peak, at_refusal, recurs }) => {
                [2, at_peak.bytes, at_peak.blocks, at_refusal.bytes, at_refusal.blocks, recurs.into()]
            }
            Fact::Rise { held, climb } => [3, held.bytes, held.blocks, climb, 0, 0],
            Fact::Level { most_bytes, bytes, most_reserved_bytes, allocations } => {
                [4, most_bytes, bytes, most_reserved_bytes, allocations, 0]
            }
        };
        [self.call.time.cast_unsigned(), self.call.caller, self.call.site, kind, a, b, c, d, e]
    }

    pub fn from_fields([time, caller, site, kind, a, b, c, d, e]: Fields) -> Option<Self> {
        let fact = match kind {
            0 => Fact::Peak { bytes: a, reserved_bytes: b },
            1 => Fact::Refusal { requested_bytes: a, bytes: b, reserved_bytes: c, allocations: d },
            2 => Fact::Share(Share {
                at_peak: Held { bytes: a, blocks: b },
                at_refusal: Held { bytes: c, blocks: d },
                recurs: e != 0,
            }),
            3 => Fact::Rise { held: Held { bytes: a, blocks: b }, climb: c },
            4 => Fact::Level { most_bytes: a, bytes: b, most_reserved_bytes: c, allocations: d },
            _ => return None,
        };
        Some(Self { call: Call { time: time.cast_signed(), caller, site }, fact })
    }
}
