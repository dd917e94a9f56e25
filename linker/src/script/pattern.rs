//! Wildcard patterns, as in a shell: `*`, `?` and `[a-z]`.

pub fn has_wildcards(pattern: &[u8]) -> bool {
    pattern.iter().any(|byte| b"*?[\\".contains(byte))
}

pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    // Where to try again, with the last `*` taking one more byte.
    let mut retry = None;
    loop {
        match (pattern, text) {
            ([b'*'], _) | ([], []) => return true,
            ([b'*', rest @ ..], _) => (pattern, retry) = (rest, Some((rest, text))),
            _ => match (text.first().and_then(|&byte| after_match(pattern, byte)), retry) {
                (Some(rest), _) => (pattern, text) = (rest, &text[1..]),
                (None, Some((rest, [_, later @ ..]))) => (pattern, text, retry) = (rest, later, Some((rest, later))),
                (None, _) => return false,
            },
        }
    }
}

/// The rest of `pattern`, if its first element matches `byte`.
fn after_match(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    match pattern {
        [b'?', rest @ ..] => Some(rest),
        [b'[', _, tail @ ..] if tail.contains(&b']') => {
            let (rest, end) = (&pattern[1..], memchr::memchr(b']', tail)?);
            let (set, rest) = (&rest[..=end], &rest[end + 2..]);
            let negated = set.strip_prefix(b"!").or_else(|| set.strip_prefix(b"^"));
            (is_in_set(negated.unwrap_or(set), byte) != negated.is_some()).then_some(rest)
        }
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte).then_some(rest),
        [] => None,
    }
}

fn is_in_set(set: &[u8], byte: u8) -> bool {
    let in_range = |range: &[u8]| range[1] == b'-' && (range[0]..=range[2]).contains(&byte);
    set.windows(3).any(in_range)
        || (set.contains(&byte) && (byte != b'-' || set.starts_with(b"-") || set.ends_with(b"-")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn wildcards_match_as_in_a_shell() {
        let matches = |pattern: &str, text: &str| super::matches(pattern.as_bytes(), text.as_bytes());
        assert!(matches(".text*", ".text") && matches("*crt?.o", "/a/crt1.o") && matches("*a*ab", "xaaab"));
        assert!(matches("[a-c]x", "bx") && matches("[!a-c]", "-") && matches("a\\*", "a*") && matches("[", "["));
        assert!(!matches(".text.*", ".text") && !matches("[a-c]", "-") && !matches("*a", "ab") && !matches("?", ""));
    }
}
