//! Columns of text. A table takes little more memory than its cells' text.

use unicode_width::UnicodeWidthStr;

use super::one_line;

const GAP: usize = 2;

/// Columns that are empty in every row are left out.
pub struct Table {
    header: Vec<String>,
    /// A line for each row, with a tab after each cell. No cell has either.
    rows: String,
    /// Absent while a column is empty.
    widths: Vec<Option<usize>>,
}

impl Table {
    pub fn new(header: &[&str]) -> Self {
        let header = Vec::from_iter(header.iter().map(|it| one_line(it)));
        Self { widths: vec![None; header.len()], header, rows: String::new() }
    }

    pub fn add(&mut self, row: &[String]) {
        for (cell, width) in row.iter().zip(&mut self.widths) {
            if !cell.is_empty() {
                let cell = one_line(cell);
                *width = Some(cell.width().max(width.unwrap_or(1)));
                self.rows += &cell;
            }
            self.rows.push('\t');
        }
        self.rows.push('\n');
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let is_headed = self.header.iter().any(|it| !it.is_empty());
        let header = is_headed.then(|| self.line(self.header.iter().map(String::as_str)));
        header.into_iter().chain(self.rows.lines().map(|row| self.line(row.split('\t'))))
    }

    fn line<'a>(&self, cells: impl Iterator<Item = &'a str>) -> String {
        let mut line = String::new();
        for ((cell, width), name) in cells.zip(&self.widths).zip(&self.header) {
            let Some(width) = width else { continue };
            line += cell;
            line.extend(std::iter::repeat_n(' ', name.width().max(*width) + GAP - cell.width()));
        }
        line.truncate(line.trim_end().len());
        line
    }
}

pub fn table<'a, Row: AsRef<[String]>>(
    header: impl AsRef<[&'a str]>,
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let mut table = Table::new(header.as_ref());
    rows.into_iter().for_each(|row| table.add(row.as_ref()));
    Vec::from_iter(table.lines()).join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    #[test]
    fn columns_line_up_by_their_width_on_screen() {
        let rows = [["語語", "", "a\tb"], ["é", "", ""]].map(|row| row.map(String::from));
        assert_eq!(super::table(["x", "empty", "z"], rows), "x     z\n語語  a\\tb\né\n");
    }
}
