//! Typed positions in lists.

/// Declares a type that indexes vectors and slices.
#[macro_export]
macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            #[inline]
            pub const fn at(position: usize) -> Self {
                Self(position as u32)
            }

            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }

            /// Returns every position in a list of this length.
            pub fn all(length: usize) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
                (0..length as u32).map(Self)
            }

            pub fn enumerate<T>(values: impl IntoIterator<Item = T>) -> impl Iterator<Item = (Self, T)> {
                (0..).map(Self).zip(values)
            }
        }

        $crate::index_type!(@index $name, [T]);
        $crate::index_type!(@index $name, Vec<T>);
    };
    (@index $name:ident, $list:ty) => {
        impl<T> std::ops::Index<$name> for $list {
            type Output = T;

            #[inline]
            fn index(&self, at: $name) -> &T {
                &self[at.index()]
            }
        }

        impl<T> std::ops::IndexMut<$name> for $list {
            #[inline]
            fn index_mut(&mut self, at: $name) -> &mut T {
                &mut self[at.index()]
            }
        }
    };
}

index_type! {
    /// A pod in the cache. Numbers are reused, so their order must never reach a decision.
    PodId
}

index_type! {
    /// Pods of one class schedule alike. The order of the numbers must never reach a decision.
    ClassId
}

index_type! {
    /// Pods of one variant differ in nothing but their names, nodes, times and volumes.
    VariantId
}

index_type! {
    /// An existing node or a template in the cache.
    NodeSpecId
}

index_type! {
    /// A node in a snapshot. Nodes are numbered in the order in which they were added.
    NodeId
}

index_type! {
    /// Something that a node has a limited amount of: a resource, or one driver's volume attachments.
    DimensionId
}

impl DimensionId {
    pub const CPU: Self = Self(0);
    pub const MEMORY: Self = Self(1);
    pub const PODS: Self = Self(2);
}
