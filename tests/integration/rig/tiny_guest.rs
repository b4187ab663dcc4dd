//! The tiny guest: a PVH kernel of a few instructions, which runs even on a KVM that cannot boot
//! Linux.

/// What the guest writes to the serial port before it halts.
pub const GREETING: u8 = b'@';

#[rustfmt::skip]
const CODE: [u8; 11] = [
    0xba, 0xf8, 0x03, 0, 0, // mov edx, 0x3f8 (the serial port)
    0xb0, GREETING,         // mov al, GREETING
    0xee,                   // out dx, al
    0xf4,                   // hlt
    0xeb, 0xfd,             // jmp back to hlt
];

/// Where the code is loaded and entered.
const CODE_ADDRESS: u32 = 0x10_0000;

// These have their names from the ELF specification and from Xen.
const ET_EXEC: u16 = 2;
const EM_X86_64: u16 = 62;
const EV_CURRENT: u32 = 1;
const PT_LOAD: u32 = 1;
const PT_NOTE: u32 = 4;
const PF_X: u32 = 1;
const PF_R: u32 = 4;
const XEN_ELFNOTE_PHYS32_ENTRY: u32 = 18;

const FILE_HEADER_SIZE: u16 = 64;
const PROGRAM_HEADER_SIZE: u16 = 56;
const SEGMENT_COUNT: u16 = 2;

/// The kernel that greets and halts.
pub fn elf() -> Vec<u8> {
    elf_with(&CODE)
}

/// A kernel's file: the ELF header, two program headers, the note that names the entry point, and
/// the code.
pub(super) fn elf_with(code: &[u8]) -> Vec<u8> {
    let note = entry_point_note();
    let note_segment = Segment {
        kind: PT_NOTE,
        flags: PF_R,
        offset: (FILE_HEADER_SIZE + SEGMENT_COUNT * PROGRAM_HEADER_SIZE).into(),
        address: 0,
        size: note.len() as u64,
        alignment: 4,
    };
    let code_segment = Segment {
        kind: PT_LOAD,
        flags: PF_R | PF_X,
        offset: note_segment.offset + note_segment.size,
        address: CODE_ADDRESS.into(),
        size: code.len() as u64,
        alignment: 1,
    };

    let mut file = file_header();
    file.extend(code_segment.program_header());
    file.extend(note_segment.program_header());
    file.extend(note);
    file.extend(code);
    file
}

fn file_header() -> Vec<u8> {
    // The file is 64-bit, little-endian and of version 1.
    let mut header = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    header.extend(ET_EXEC.to_le_bytes());
    header.extend(EM_X86_64.to_le_bytes());
    header.extend(EV_CURRENT.to_le_bytes());
    header.extend(u64::from(CODE_ADDRESS).to_le_bytes()); // e_entry
    header.extend(u64::from(FILE_HEADER_SIZE).to_le_bytes()); // e_phoff
    header.extend(0_u64.to_le_bytes()); // e_shoff
    header.extend(0_u32.to_le_bytes()); // e_flags
    header.extend(FILE_HEADER_SIZE.to_le_bytes());
    header.extend(PROGRAM_HEADER_SIZE.to_le_bytes());
    header.extend(SEGMENT_COUNT.to_le_bytes());
    // The remaining fields describe sections, of which there are none.
    header.resize(FILE_HEADER_SIZE.into(), 0);
    header
}

fn entry_point_note() -> Vec<u8> {
    let name = *b"Xen\0";
    let value = CODE_ADDRESS.to_le_bytes();
    let mut note = Vec::new();
    note.extend(u32::try_from(name.len()).unwrap().to_le_bytes());
    note.extend(u32::try_from(value.len()).unwrap().to_le_bytes());
    note.extend(XEN_ELFNOTE_PHYS32_ENTRY.to_le_bytes());
    note.extend(name);
    note.extend(value);
    note
}

struct Segment {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    size: u64,
    alignment: u64,
}

impl Segment {
    fn program_header(&self) -> Vec<u8> {
        let mut header = Vec::new();
        header.extend(self.kind.to_le_bytes());
        header.extend(self.flags.to_le_bytes());
        header.extend(self.offset.to_le_bytes());
        header.extend(self.address.to_le_bytes()); // p_vaddr
        header.extend(self.address.to_le_bytes()); // p_paddr
        header.extend(self.size.to_le_bytes()); // p_filesz
        header.extend(self.size.to_le_bytes()); // p_memsz
        header.extend(self.alignment.to_le_bytes());
        header
    }
}
