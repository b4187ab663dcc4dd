//! Tests of the decoder on single values. The manifest's tests cover structs and several faults.

use std::fmt::{Debug, Display};

use serde::de::DeserializeOwned;

use crate::testing::from_yaml;
use crate::values::Size;

fn error_for<T: DeserializeOwned + Debug>(text: &str) -> String {
    from_yaml::<T>(text).unwrap_err().to_string()
}

#[track_caller]
fn assert_reads_bounds<T: DeserializeOwned + Debug + Display + PartialEq>(min: T, max: T) {
    assert_eq!(from_yaml::<T>(&min.to_string()).unwrap(), min);
    assert_eq!(from_yaml::<T>(&max.to_string()).unwrap(), max);
    assert!(from_yaml::<T>(&format!("{max}0")).is_err());
}

#[test]
fn every_integer_type_is_read_over_its_whole_range() {
    assert_reads_bounds(u8::MIN, u8::MAX);
    assert_reads_bounds(u16::MIN, u16::MAX);
    assert_reads_bounds(u32::MIN, u32::MAX);
    assert_reads_bounds(u64::MIN, u64::MAX);
    assert_reads_bounds(u128::MIN, u128::MAX);
    assert_reads_bounds(i8::MIN, i8::MAX);
    assert_reads_bounds(i16::MIN, i16::MAX);
    assert_reads_bounds(i32::MIN, i32::MAX);
    assert_reads_bounds(i64::MIN, i64::MAX);
    assert_reads_bounds(i128::MIN, i128::MAX);
}

#[test]
fn a_number_that_does_not_fit_is_told_from_other_text() {
    let out_of_range = "error: vm.yaml:1:1: out of range\n  fix: write a number from 0 to 255";
    assert_eq!(error_for::<u8>("256"), out_of_range);
    assert_eq!(error_for::<u8>("-1"), out_of_range);
    assert!(error_for::<u8>("1.5").contains("expected a whole number, found other text"));
}

#[test]
fn a_size_that_is_not_text_is_reported_as_any_other_text_is() {
    for text in ["[1]", "{a: 1}", "null", "\"1\\0\""] {
        assert_eq!(error_for::<Size>(text), error_for::<String>(text));
    }
}
