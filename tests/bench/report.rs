//! Prints the results, one line each.

pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// The value should be zero, but may be up to this much noise.
    Zero {
        noise: f64,
    },
}

/// Prints a value, and whether it meets its target. `detail` shows what the value comes from.
pub fn value(measure: &str, detail: &str, value: f64, target: Option<Target>) {
    let figures = format!("{measure:44} {detail:26} {value:6.2}");
    let Some(target) = target else {
        println!("{figures}");
        return;
    };
    let (description, is_met) = match target {
        Target::AtMost(most) => (format!("at most {most}"), value <= most),
        Target::AtLeast(least) => (format!("at least {least}"), value >= least),
        Target::Zero { noise } => ("none".into(), value < noise),
    };
    let verdict = if is_met { "holds" } else { "MISSED" };
    println!("{figures}  {description:14} {verdict}");
}

/// Prints the ratio of two times in milliseconds.
pub fn ratio(measure: &str, time: f64, base_time: f64, target: Option<Target>) {
    let detail = format!("{time:.2} ms / {base_time:.2} ms");
    value(measure, &detail, time / base_time, target);
}
