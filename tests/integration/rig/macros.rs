//! Macros for listing tests, and for asserting on text.

/// Makes a `Vec<Test>` of groups of functions. Each group starts with the `Need`s of its tests:
///
/// ```text
/// tests![
///     [] first, second;
///     [Root, Native] third;
/// ]
/// ```
///
/// A test is named after the module that lists it, and its function.
macro_rules! tests {
    ($([$($need:ident),*] $($body:ident),+ $(,)?);+ $(;)?) => {
        [$({
            let needs: &[$crate::rig::Need] = &[$($crate::rig::Need::$need),*];
            vec![$(
                $crate::rig::Test {
                    path: concat!(module_path!(), "::", stringify!($body)),
                    needs,
                    body: $body,
                }
            ),+]
        }),+]
        .concat()
    };
}

/// Asserts that the first argument contains each of the others.
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$part.to_string()), "expected {:?} in:\n{text}", $part);)+
    }};
}
