//! `man`: the man pages.

use crate::harness::{TestRepo, all_commands, read};

#[test]
fn every_command_has_a_man_page_with_its_examples() {
    let repo = TestRepo::empty();
    repo.sh("work-package man --output ~/man/man1");
    let page = |name: &str| read(repo.home.join(format!("man/man1/{name}.1"))).replace(r"\-", "-");
    for (name, _) in all_commands() {
        assert!(page("work-package").contains(&format!("work-package-{name}")));
        let own = page(&format!("work-package-{name}"));
        assert!(own.contains(&format!(".SH EXAMPLES\n.nf\nwork-package {name}")), "{own}");
    }
    assert_eq!(repo.wp("man land").stdout_text().replace(r"\-", "-"), page("work-package-land"));
    repo.wp("man nothing").refused(2, "usage");
}
