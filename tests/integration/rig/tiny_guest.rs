//! A PVH kernel of a few instructions, which even a KVM that cannot boot Linux runs.

/// What it writes to the serial port before it halts.
pub const GREETING: u8 = b'@';

pub fn elf() -> Vec<u8> {
    const LOAD_AT: u32 = 0x10_0000;
    const NOTE_AT: u64 = 64 + 2 * 56;
    // mov edx, 0x3f8; mov al, GREETING; out dx, al; hlt; jmp back to hlt
    let code = [
        0xba, 0xf8, 0x03, 0, 0, 0xb0, GREETING, 0xee, 0xf4, 0xeb, 0xfd,
    ];
    // Xen's note 18 names the 32-bit entry point.
    let note = [4, 4, 18, u32::from_le_bytes(*b"Xen\0"), LOAD_AT]
        .map(u32::to_le_bytes)
        .concat();
    let (address, note_size, code_size) =
        (u64::from(LOAD_AT), note.len() as u64, code.len() as u64);

    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    file.extend([2, 62, 1, 0].map(u16::to_le_bytes).concat());
    file.extend([address, 64, 0].map(u64::to_le_bytes).concat());
    file.extend([0, 0, 64, 56, 2, 0, 0, 0].map(u16::to_le_bytes).concat());
    // Type and flags, offset, both addresses, both sizes, alignment.
    file.extend(
        [
            1 | 5 << 32,
            NOTE_AT + note_size,
            address,
            address,
            code_size,
            code_size,
            1,
        ]
        .map(u64::to_le_bytes)
        .concat(),
    );
    file.extend(
        [4 | 4 << 32, NOTE_AT, 0, 0, note_size, note_size, 4]
            .map(u64::to_le_bytes)
            .concat(),
    );
    [file, note, code.to_vec()].concat()
}
