//! A folder to copy, with the names, sizes and modes that copies get wrong.

use super::host::Host;

/// The sizes are around the 1 MiB that travels in one message.
const MAKE: &str = r#"
mkdir -p tree/empty tree/private/read-only
: >tree/.hidden
head -c 1048576 /dev/urandom >tree/one-chunk
head -c 2500000 /dev/urandom >tree/private/large
echo 'echo hello' >'tree/-r $(x) "é" *'
echo break >'tree/line
break
'
echo inner >tree/private/read-only/inner
ln -s private/large tree/link
ln -s /absent tree/dangling
chmod 755 tree/-r*
chmod 400 tree/private/large
chmod 555 tree/private/read-only
chmod 710 tree/private
chmod 1777 tree/empty"#;

/// Makes the folder `tree`.
pub fn make(host: &Host) {
    host.command("sh -ec").arg(MAKE).ok();
}

/// Asserts that a folder is the same as `tree`, and then lets its owner remove it.
#[track_caller]
pub fn assert_same(host: &Host, copy: &str) {
    host.command("diff -r --no-dereference tree").arg(copy).ok();
    let modes = |folder: &str| {
        let list = host
            .command("sh -ec")
            .arg(r"find $0 -printf '%P %y %m\n' | sort");
        list.arg(folder).ok()
    };
    assert_eq!(modes(copy), modes("tree"));
    host.command("chmod -R u+w").arg(copy).ok();
}
