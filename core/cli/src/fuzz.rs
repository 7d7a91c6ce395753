//! Damaged input for the tests of the readers.

/// Returns `count` files, each a few random edits away from one of `seeds`.
pub fn mangled(seeds: &[&str], count: usize) -> impl Iterator<Item = Vec<u8>> {
    const PIECES: [&str; 24] = [
        ",",
        ";",
        ":",
        ".",
        "-",
        "/",
        "\"",
        "\n",
        "\r",
        " ",
        "\t",
        "0",
        "9",
        "d",
        "h",
        "T",
        "é",
        "\0",
        "1e308",
        "null",
        "99999999999999999999",
        "65535d",
        "[]",
        "0s",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let count = std::env::var("PLIMSOLL_FUZZ_CASES").map_or(count, |cases| cases.parse().unwrap());
    (0..count).map(move |_| {
        let mut bytes = random.choice(seeds).unwrap().as_bytes().to_vec();
        for _ in 0..random.u8(1..4) {
            let from = random.usize(..=bytes.len());
            let to = (from + random.usize(..4)).min(bytes.len());
            bytes.splice(from..to, random.choice(PIECES).unwrap().bytes().filter(|_| random.u8(..8) > 0));
        }
        bytes
    })
}
