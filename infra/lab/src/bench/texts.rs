//! Made-up messages, with the mix of words that a search index meets.

/// The commonest words, in order. Made-up ones follow them.
const WORDS: &str = "the you and that for have this with are not can will what just about tomorrow \
    meeting thanks today please dinner weekend station project morning photos running tickets";
const SYLLABLES: [&str; 16] = [
    "ba", "con", "de", "fi", "gra", "hel", "ju", "ki", "lo", "mar", "ne", "por", "ri", "stu", "ta",
    "vel",
];
const VOCABULARY: f64 = 20_000.0;
const CHINESE_WORDS: [&str; 16] = [
    "我们", "明天", "北京", "见面", "会议", "谢谢", "今天", "晚饭", "周末", "车站", "项目", "早上",
    "照片", "可以", "没有", "时间",
];

/// Every tenth is in Chinese.
pub(super) fn text_for(number: usize) -> String {
    if number % 10 == 9 { chinese_sentence() } else { sentence() }
}

/// Words whose frequency falls with their rank, as in real text.
pub(super) fn sentence() -> String {
    let word = |_| {
        let rank = VOCABULARY.powf(rand::random()) as usize - 1;
        let made_up = || {
            let digits = std::iter::successors(Some(rank), |rest| Some(rest / SYLLABLES.len()));
            digits
                .take_while(|rest| *rest > 0)
                .map(|rest| SYLLABLES[rest % SYLLABLES.len()])
                .collect::<String>()
        };
        WORDS.split_whitespace().nth(rank).map_or_else(made_up, str::to_owned)
    };
    (0..rand::random_range(2..=20_u32)).map(word).collect::<Vec<_>>().join(" ")
}

fn chinese_sentence() -> String {
    let word = |_| CHINESE_WORDS[rand::random_range(0..CHINESE_WORDS.len())];
    (0..rand::random_range(2..=12_u32)).map(word).collect()
}
