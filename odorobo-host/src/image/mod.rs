//! Whole disk images: copying them, finding room for them, converting them, and telling whether two
//! hosts see the same one.

pub mod convert;
pub mod identity;
pub mod space;
pub mod sparse;
