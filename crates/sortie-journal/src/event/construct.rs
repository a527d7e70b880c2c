//! The public types are `#[non_exhaustive]`, so no other crate can write them as literals. These
//! macros declare an exhaustive twin of each, which converts to it and is not in the public API.

/// Declares a struct, and its twin under the name that comes first.
macro_rules! struct_with_twin {
    (
        $twin:ident;
        $(#[$attribute:meta])*
        pub struct $name:ident { $($(#[$field_attribute:meta])* pub $field:ident: $type:ty,)* }
    ) => {
        $(#[$attribute])*
        pub struct $name { $($(#[$field_attribute])* pub $field: $type,)* }

        #[doc = concat!("Builds a [`", stringify!($name), "`].")]
        pub struct $twin { $(pub $field: $type,)* }

        #[doc(hidden)]
        impl From<$twin> for $name {
            fn from($twin { $($field),* }: $twin) -> Self {
                Self { $($field),* }
            }
        }
    };
}

/// Declares an enum, and in the module `new` a twin struct for each variant after the first.
macro_rules! enum_with_twins {
    (
        $(#[$attribute:meta])*
        pub enum $name:ident {
            $(#[$first_attribute:meta])* $first:ident($content:ty),
            $(
                $(#[$variant_attribute:meta])*
                $variant:ident { $($(#[$field_attribute:meta])* $field:ident: $type:ty),* $(,)? },
            )*
        }
    ) => {
        $(#[$attribute])*
        pub enum $name {
            $(#[$first_attribute])* $first($content),
            $(
                $(#[$variant_attribute])*
                #[non_exhaustive]
                $variant { $($(#[$field_attribute])* $field: $type),* },
            )*
        }

        /// Builds events: `new::LockReleased { task }.into()`.
        pub mod new {
            use super::*;
            $(
                pub struct $variant { $(pub $field: $type),* }

                #[doc(hidden)]
                impl From<$variant> for $name {
                    fn from($variant { $($field),* }: $variant) -> Self {
                        Self::$variant { $($field),* }
                    }
                }
            )*
        }
    };
}

pub(super) use {enum_with_twins, struct_with_twin};
