//! Users and groups, as the sandbox's own files define them.

use std::io;

use rustix::fs::CWD;

use crate::tree;

#[derive(Debug, PartialEq)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home: String,
}

impl Account {
    /// `user` is `NAME` or `UID`, either with `:GROUP`, as Docker takes it.
    pub fn look_up(user: Option<&str>) -> io::Result<Self> {
        let root = tree::open_folder(CWD, "/")?;
        let read = |path: &str| {
            let bytes = tree::read_in(&root, path.as_ref(), 16 << 20).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        Self::parse(user.unwrap_or("0"), &read("/etc/passwd"), &read("/etc/group"))
    }

    pub(crate) fn parse(user: &str, passwd: &str, group: &str) -> io::Result<Self> {
        let rows = |text| str::lines(text).map(|line| line.split(':').collect::<Vec<_>>());
        let find = |text, columns, key: &str| {
            rows(text).find(|row| row.len() >= columns && (row[0] == key || row[2] == key))
        };
        let number = |text: &str, kind: &str| {
            let id = if text == "root" { Ok(0) } else { text.parse::<u16>() };
            id.map(u32::from)
                .map_err(|_| io::Error::other(format!("the image has no {kind} `{text}`")))
        };
        let (user, named_group) = user.split_once(':').map_or((user, None), |(u, g)| (u, Some(g)));
        let row = find(passwd, 6, user);
        let uid = number(row.as_ref().map_or(user, |row| row[2]), "user")?;
        let gid = match named_group {
            Some(name) => number(find(group, 3, name).map_or(name, |row| row[2]), "group")?,
            None => number(row.as_ref().map_or("0", |row| row[3]), "group")?,
        };
        let name = row.as_ref().filter(|_| named_group.is_none()).map(|row| row[0]);
        let is_member =
            |row: &Vec<&str>| row.len() > 3 && row[3].split(',').any(|it| Some(it) == name);
        let others = rows(group).filter(is_member).filter_map(|row| number(row[2], "group").ok());
        let home = row.map_or(if uid == 0 { "/root" } else { "/" }, |row| row[5]).to_owned();
        Ok(Self { uid, gid, groups: [gid].into_iter().chain(others).collect(), home })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_numbers_and_groups_resolve() {
        let parse = |user| {
            Account::parse(user, "dev:x:1000:100::/home/dev:/bin/sh\n", "sudo:x:27:ops,dev\n")
                .map(|it| (it.uid, it.groups, it.home))
                .map_err(|error| error.to_string())
        };
        assert_eq!(parse("dev"), Ok((1000, vec![100, 27], "/home/dev".into())));
        assert_eq!(parse("1000:sudo"), Ok((1000, vec![27], "/home/dev".into())));
        assert_eq!(parse("77"), Ok((77, vec![0], "/".into())));
        assert_eq!(parse("root"), Ok((0, vec![0], "/root".into())));
        assert_eq!(parse("ghost"), Err("the image has no user `ghost`".into()));
    }
}
