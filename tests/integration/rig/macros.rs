//! Macros for listing tests, and for asserting on text.

/// `tests![[NEEDS] function, ...; [NEEDS] ...]`
macro_rules! tests {
    ($([$($need:ident),*] $($body:ident),+ $(,)?);+ $(;)?) => {
        [$({
            let needs: &[$crate::rig::Need] = &[$($crate::rig::Need::$need),*];
            vec![$($crate::rig::Test { path: concat!(module_path!(), "::", stringify!($body)), needs, body: $body }),+]
        }),+]
        .concat()
    };
}

/// Asserts that `text` contains each of the rest.
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$part.to_string()), "expected {:?} in:\n{text}", $part);)+
    }};
}
