//! Kernel objects refer to each other by id, never by pointer, so cloning the tables clones the machine.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// Names one `T` in a [`Table`].
pub(crate) struct Id<T>(u32, PhantomData<fn() -> T>);

impl<T> Id<T> {
    /// A small number that is unique among the table's present entries.
    pub fn number(self) -> u32 {
        self.0
    }
}

// Deriving these would demand the same traits of `T`.
impl<T> Copy for Id<T> {}

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// Objects of one type. A new one takes the lowest free id.
#[derive(Clone)]
pub(crate) struct Table<T>(Vec<Option<T>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table(Vec::new())
    }
}

impl<T> Table<T> {
    pub fn insert(&mut self, value: T) -> Id<T> {
        let index = self.0.iter().position(Option::is_none).unwrap_or_else(|| {
            self.0.push(None);
            self.0.len() - 1
        });
        self.0[index] = Some(value);
        Id(index as u32, PhantomData)
    }

    pub fn remove(&mut self, id: Id<T>) -> T {
        self.0[id.0 as usize].take().expect("an id is dropped with its object")
    }

    /// A table with the same ids, for objects that cannot simply be cloned.
    pub fn try_clone<E>(&mut self, mut clone: impl FnMut(&mut T) -> Result<T, E>) -> Result<Table<T>, E> {
        self.0.iter_mut().map(|slot| slot.as_mut().map(&mut clone).transpose()).collect::<Result<_, _>>().map(Table)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id<T>, &T)> {
        (0..).zip(&self.0).filter_map(|(index, slot)| Some((Id(index, PhantomData), slot.as_ref()?)))
    }

    pub fn find(&self, wanted: impl Fn(&T) -> bool) -> Option<Id<T>> {
        self.iter().find(|(_, value)| wanted(value)).map(|(id, _)| id)
    }

    pub fn ids(&self) -> Vec<Id<T>> {
        self.ids_where(|_| true)
    }

    pub fn ids_where(&self, wanted: impl Fn(&T) -> bool) -> Vec<Id<T>> {
        self.iter().filter(|(_, value)| wanted(value)).map(|(id, _)| id).collect()
    }

    pub fn count_is_below(&self, limit: usize) -> bool {
        self.0.len() < limit || self.values().count() < limit
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flatten()
    }
}

impl<T> Index<Id<T>> for Table<T> {
    type Output = T;

    fn index(&self, id: Id<T>) -> &T {
        self.0[id.0 as usize].as_ref().expect("an id is dropped with its object")
    }
}

impl<T> IndexMut<Id<T>> for Table<T> {
    fn index_mut(&mut self, id: Id<T>) -> &mut T {
        self.0[id.0 as usize].as_mut().expect("an id is dropped with its object")
    }
}
