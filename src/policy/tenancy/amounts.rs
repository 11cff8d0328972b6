//! The four things that a tenant can buy.

use std::iter::Sum;
use std::ops::{Add, Index, IndexMut, Sub};

/// One of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    /// CPU that is promised to pods, in millicores.
    CpuReservation,
    /// The sum of their CPU limits.
    CpuLimit,
    /// The sum of their memory requests, in bytes.
    MemoryReservation,
    /// The sum of their memory limits.
    MemoryLimit,
}

impl Resource {
    /// In the order of [`Amounts`].
    pub const ALL: [Self; 4] = [Self::CpuReservation, Self::CpuLimit, Self::MemoryReservation, Self::MemoryLimit];

    /// Its name in a tenant's spec.
    pub fn field(self) -> &'static str {
        ["cpu.reservation", "cpu.limit", "memory.reservation", "memory.limit"][self as usize]
    }
}

/// An amount of each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Amounts(pub [u64; 4]);

impl Amounts {
    /// Stands for no bound. JSON holds it exactly, and no sum of such amounts comes near overflowing.
    pub const UNBOUNDED: u64 = 1 << 53;

    /// Works out each amount.
    pub fn each(amount: impl FnMut(Resource) -> u64) -> Self {
        Self(Resource::ALL.map(amount))
    }

    /// An amount, unless it is unbounded.
    pub fn bound(self, resource: Resource) -> Option<u64> {
        Some(self[resource]).filter(|amount| *amount < Self::UNBOUNDED)
    }

    /// The first resource of which this is more than `bounds` allow.
    pub fn first_above(self, bounds: Self) -> Option<Resource> {
        Resource::ALL.into_iter().find(|it| bounds.bound(*it).is_some_and(|bound| self[*it] > bound))
    }

    /// The lesser of each.
    pub fn min(self, other: Self) -> Self {
        Self::each(|it| self[it].min(other[it]))
    }

    /// The greater of each.
    pub fn max(self, other: Self) -> Self {
        Self::each(|it| self[it].max(other[it]))
    }
}

impl Index<Resource> for Amounts {
    type Output = u64;
    fn index(&self, resource: Resource) -> &u64 {
        &self.0[resource as usize]
    }
}

impl IndexMut<Resource> for Amounts {
    fn index_mut(&mut self, resource: Resource) -> &mut u64 {
        &mut self.0[resource as usize]
    }
}

impl Add for Amounts {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::each(|it| self[it].saturating_add(other[it]))
    }
}

impl Sub for Amounts {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self::each(|it| self[it].saturating_sub(other[it]))
    }
}

impl Sum for Amounts {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}
