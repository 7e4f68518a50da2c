//! Which good backups to keep: restic's rules, under a cap on age.

#[cfg(test)]
mod tests;

use std::{cmp::Reverse, fmt, time::Duration};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

/// How many periods a rule keeps a backup for. The default, zero, turns the rule off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// The latest periods that have a backup, up to this many.
    Latest(u32),
    /// Every period, which users write as -1.
    Unlimited,
}

/// A count that is neither -1 nor zero or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot keep {0} backups; use zero or more, or -1 for unlimited")]
pub struct KeepError(i32);

impl Default for Keep {
    fn default() -> Self {
        Self::Latest(0)
    }
}

impl TryFrom<i32> for Keep {
    type Error = KeepError;

    fn try_from(count: i32) -> Result<Self, KeepError> {
        match count {
            -1 => Ok(Self::Unlimited),
            _ => u32::try_from(count)
                .map(Self::Latest)
                .map_err(|_| KeepError(count)),
        }
    }
}

/// One of the keep rules. It displays as the name of its field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Each backup is a period of its own.
    Last,
    /// Hours on the wall clock.
    Hourly,
    /// Calendar days.
    Daily,
    /// ISO weeks, Monday to Sunday.
    Weekly,
    /// Calendar months.
    Monthly,
    /// Calendar years.
    Yearly,
}

impl Rule {
    fn same_period(self, a: DateTime, b: DateTime) -> bool {
        match self {
            Self::Last => false,
            Self::Hourly => (a.date(), a.hour()) == (b.date(), b.hour()),
            Self::Daily => a.date() == b.date(),
            Self::Weekly => {
                let (a, b) = (a.iso_week_date(), b.iso_week_date());
                (a.year(), a.week()) == (b.year(), b.week())
            }
            Self::Monthly => (a.year(), a.month()) == (b.year(), b.month()),
            Self::Yearly => a.year() == b.year(),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Last => "last",
            Self::Hourly => "hourly",
            Self::Daily => "daily",
            Self::Weekly => "weekly",
            Self::Monthly => "monthly",
            Self::Yearly => "yearly",
        })
    }
}

/// Why a backup stays. It displays as a few words for a user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeepReason {
    /// It is the newest good backup, which always stays.
    Newest,
    /// It is the newest in one of this rule's periods.
    Rule(Rule),
    /// It is the oldest, and this rule has kept fewer backups than it may.
    Oldest(Rule),
    /// It is younger than `max_age`, and there is no other rule.
    WithinMaxAge,
    /// The policy is empty.
    NoRules,
    /// It is dated after now, so some clock is wrong.
    Future,
}

impl fmt::Display for KeepReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Newest => f.write_str("newest"),
            Self::Rule(rule) => rule.fmt(f),
            Self::Oldest(rule) => write!(f, "oldest {rule}"),
            Self::WithinMaxAge => f.write_str("within maxAge"),
            Self::NoRules => f.write_str("no rules"),
            Self::Future => f.write_str("dated in the future"),
        }
    }
}

/// What becomes of one backup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It stays, for at least one reason.
    Keep(Vec<KeepReason>),
    /// It goes, because it has reached `max_age`.
    Expired,
    /// It goes, because no rule wants it.
    Surplus,
}

impl Verdict {
    /// Whether the backup stays.
    pub fn is_kept(&self) -> bool {
        matches!(self, Self::Keep(_))
    }

    fn keep_for(&mut self, reason: KeepReason) {
        match self {
            Self::Keep(reasons) => reasons.push(reason),
            _ => *self = Self::Keep(vec![reason]),
        }
    }
}

/// A retention policy. An empty one keeps everything.
///
/// Each rule keeps the newest backup in each of its latest periods that have one. A rule with
/// periods to spare also keeps the oldest backup. One backup can serve several rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    /// How many of the latest backups to keep.
    pub last: Keep,
    /// How many hours to keep a backup for.
    pub hourly: Keep,
    /// How many days to keep a backup for.
    pub daily: Keep,
    /// How many weeks to keep a backup for.
    pub weekly: Keep,
    /// How many months to keep a backup for.
    pub monthly: Keep,
    /// How many years to keep a backup for.
    pub yearly: Keep,
    /// The age at which a backup goes, whatever the rules say. Alone, it keeps everything younger.
    ///
    /// Age counts back from the newest backup, not from now, so an outage ages nothing out.
    pub max_age: Option<Duration>,
}

impl Retention {
    /// Decides which good backups of one source to keep, given their times. Periods are calculated
    /// in `zone`.
    ///
    /// The times may come in any order, and the verdicts come in the same order. Of equal times,
    /// the earlier in the list counts as newer, so list them in an order that is repeatable.
    ///
    /// The newest backup always stays. Backups dated after `now` stay too, but count towards no
    /// rule, so that a wrong clock cannot cause the others to be deleted.
    pub fn judge(&self, times: &[Timestamp], zone: &TimeZone, now: Timestamp) -> Vec<Verdict> {
        let mut verdicts = vec![Verdict::Surplus; times.len()];
        let mut backups: Vec<_> = times.iter().copied().zip(&mut verdicts).collect();
        backups.sort_by_key(|&(time, _)| Reverse(time));

        let mut newest = None;
        let mut candidates = Vec::new();
        for (time, verdict) in backups {
            if time > now {
                verdict.keep_for(KeepReason::Future);
                continue;
            }
            match newest {
                None => {
                    newest = Some(time);
                    verdict.keep_for(KeepReason::Newest);
                }
                Some(newest) if self.has_expired(time, newest) => {
                    *verdict = Verdict::Expired;
                    continue;
                }
                Some(_) => {}
            }
            candidates.push((zone.to_datetime(time), verdict));
        }

        if self.rules().next().is_none() {
            let reason = self
                .max_age
                .map_or(KeepReason::NoRules, |_| KeepReason::WithinMaxAge);
            for (_, verdict) in &mut candidates {
                verdict.keep_for(reason);
            }
        }
        for (rule, keep) in self.rules() {
            apply(rule, keep, &mut candidates);
        }
        verdicts
    }

    fn has_expired(&self, time: Timestamp, newest: Timestamp) -> bool {
        self.max_age
            .is_some_and(|max_age| newest.duration_since(time).unsigned_abs() >= max_age)
    }

    /// The rules that are on.
    fn rules(&self) -> impl Iterator<Item = (Rule, Keep)> {
        [
            (Rule::Last, self.last),
            (Rule::Hourly, self.hourly),
            (Rule::Daily, self.daily),
            (Rule::Weekly, self.weekly),
            (Rule::Monthly, self.monthly),
            (Rule::Yearly, self.yearly),
        ]
        .into_iter()
        .filter(|&(_, keep)| keep != Keep::Latest(0))
    }
}

/// Marks what one rule keeps among backups that are sorted newest first.
fn apply(rule: Rule, keep: Keep, backups: &mut [(DateTime, &mut Verdict)]) {
    let mut left = match keep {
        Keep::Latest(count) => u64::from(count),
        Keep::Unlimited => u64::MAX,
    };
    let mut newer = None;
    let mut backups = backups.iter_mut().peekable();
    while left > 0
        && let Some((time, verdict)) = backups.next()
    {
        if newer
            .replace(*time)
            .is_none_or(|newer| !rule.same_period(newer, *time))
        {
            verdict.keep_for(KeepReason::Rule(rule));
            left -= 1;
        } else if backups.peek().is_none() {
            verdict.keep_for(KeepReason::Oldest(rule));
        }
    }
}
