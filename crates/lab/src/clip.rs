/// Without its middle, if it is longer.
pub(crate) fn ends(text: &str, chars: usize) -> String {
    let head = text.char_indices().nth(chars / 2).map_or(text.len(), |it| it.0);
    match text.char_indices().nth_back(chars / 2).filter(|it| it.0 > head) {
        Some((tail, _)) => format!("{}\n[...]\n{}", &text[..head], &text[tail..]),
        None => text.into(),
    }
}
