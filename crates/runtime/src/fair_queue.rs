//! Several queues that are served round-robin, so that a long one delays the others by one item at most.

use std::collections::{BTreeMap, VecDeque};

pub(crate) struct FairQueue<L, T> {
    /// No queue in here is empty.
    queues: BTreeMap<L, VecDeque<T>>,
    turns: VecDeque<L>,
    len: usize,
}

impl<L, T> Default for FairQueue<L, T> {
    fn default() -> Self {
        Self {
            queues: BTreeMap::new(),
            turns: VecDeque::new(),
            len: 0,
        }
    }
}

impl<L: Clone + Ord, T> FairQueue<L, T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, lane: L, item: T) {
        let queue = self.queues.entry(lane.clone()).or_default();
        if queue.is_empty() {
            self.turns.push_back(lane);
        }
        queue.push_back(item);
        self.len += 1;
    }

    /// Takes the oldest item of the first queue in turn that `may_go` allows.
    pub fn pop(&mut self, may_go: impl Fn(&L) -> bool) -> Option<(L, T)> {
        let position = self.turns.iter().position(may_go)?;
        let lane = self.turns.remove(position)?;
        let queue = self.queues.get_mut(&lane)?;
        let item = queue.pop_front()?;
        if queue.is_empty() {
            self.queues.remove(&lane);
        } else {
            self.turns.push_back(lane.clone());
        }
        self.len -= 1;
        Some((lane, item))
    }

    /// Removes the newest item of the longest queue.
    pub fn drop_newest_of_longest(&mut self) -> Option<T> {
        let (lane, queue) = self.queues.iter_mut().max_by_key(|(_, it)| it.len())?;
        let item = queue.pop_back()?;
        if queue.is_empty() {
            let lane = lane.clone();
            self.queues.remove(&lane);
            self.turns.retain(|other| *other != lane);
        }
        self.len -= 1;
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_queue_neither_delays_nor_displaces_another() {
        let mut queue = FairQueue::default();
        for (lane, item) in [('a', 1), ('a', 2), ('a', 3), ('a', 4), ('b', 5), ('c', 6)] {
            queue.push(lane, item);
        }
        assert_eq!((queue.drop_newest_of_longest(), queue.len()), (Some(4), 5));
        let order = std::iter::from_fn(|| Some(queue.pop(|_| true)?.1));
        assert_eq!(order.collect::<Vec<_>>(), [1, 5, 6, 2, 3]);
    }
}
