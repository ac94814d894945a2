//! Finds one tool's kernels among another's. Names are compared ever more loosely, and a match
//! counts only where it is the single candidate on both sides.

use super::signature::Signature;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Matches {
    /// For each of our kernels, the position of the same kernel among theirs.
    pub partner: Vec<Option<usize>>,
    /// Those of ours that stay unmatched because several would fit.
    pub ambiguous: Vec<usize>,
}

impl Signature<'_> {
    /// Whether a tool can have made `self` by leaving parts of `other` out. Names that each have
    /// a part that the other lacks, as `a::f` and `b::f` do, belong to different kernels.
    fn abbreviates(&self, other: &Signature) -> bool {
        let mut theirs = other.words();
        let parameters_fit =
            self.parameters.is_empty() || self.key_without_namespaces() == other.key_without_namespaces();
        self.is_plain() || (parameters_fit && self.words().all(|word| theirs.any(|w| w == word)))
    }
}

const SPELLINGS: [fn(&Signature) -> String; 4] = [
    |name| name.key(),
    |name| name.key_without_namespaces(),
    |name| name.bare_key(),
    |name| name.function().0.to_owned(),
];

/// A name that is not matched yet, and its position on its side.
type Open<'a> = (usize, Signature<'a>);

/// The names that one spelling makes the same.
#[derive(Default)]
struct Group<'a> {
    our: Vec<&'a Open<'a>>,
    their: Vec<&'a Open<'a>>,
}

fn parse<'a>(texts: &[&'a str], is_open: impl Fn(usize) -> bool) -> Vec<Open<'a>> {
    let texts = texts.iter().enumerate().filter(|(at, _)| is_open(*at));
    texts.map(|(at, text)| (at, Signature::parse(text))).collect()
}

pub fn match_kernels(ours: &[&str], theirs: &[&str]) -> Matches {
    let mut partner = vec![None; ours.len()];
    let mut taken = vec![false; theirs.len()];
    let mut ambiguous = FxHashSet::default();
    // Most comparisons are between runs of one tool, and end here without parsing a name.
    let exact: FxHashMap<&str, usize> = theirs.iter().enumerate().map(|(at, text)| (*text, at)).collect();
    for (at, text) in ours.iter().enumerate() {
        if let Some(&other) = exact.get(text).filter(|other| !taken[**other]) {
            partner[at] = Some(other);
            taken[other] = true;
        }
    }
    let our_names = parse(ours, |at| partner[at].is_none());
    let their_names = parse(theirs, |at| !taken[at]);
    for (level, spelling) in SPELLINGS.iter().enumerate() {
        let mut groups: FxHashMap<String, Group> = FxHashMap::default();
        for entry @ (_, name) in our_names.iter().filter(|(at, _)| partner[*at].is_none()) {
            groups.entry(spelling(name)).or_default().our.push(entry);
        }
        for entry @ (_, name) in their_names.iter().filter(|(at, _)| !taken[*at]) {
            groups.entry(spelling(name)).or_default().their.push(entry);
        }
        for Group { our, their } in groups.into_values() {
            // The function's name alone identifies a kernel only for a tool that gives no more.
            let is_last = level + 1 == SPELLINGS.len();
            if their.is_empty() || (is_last && !our.iter().chain(&their).any(|(_, name)| name.is_plain())) {
                continue;
            }
            match (&our[..], &their[..]) {
                ([(at, a)], [(other, b)]) if a.abbreviates(b) || b.abbreviates(a) => {
                    partner[*at] = Some(*other);
                    taken[*other] = true;
                }
                ([_], [_]) => {}
                _ => ambiguous.extend(our.iter().map(|(at, _)| *at)),
            }
        }
    }
    let ambiguous = (0..ours.len()).filter(|at| partner[*at].is_none() && ambiguous.contains(at)).collect();
    Matches { partner, ambiguous }
}
