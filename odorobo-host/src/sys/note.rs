//! The ELF note by which a front end is known.

/// An ELF note with a name and no content, laid out as the linker expects it.
#[repr(C, align(4))]
pub struct Note {
    name_size: u32,
    content_size: u32,
    note_type: u32,
    name: [u8; 20],
}

/// The note that marks a program as a front end, so that another does not take it for the VMM.
pub const FRONT_END_NOTE: Note = Note {
    name_size: 20,
    content_size: 0,
    note_type: 0x0d0,
    name: *b"odorobo-front-end/1\0",
};

impl Note {
    /// Whether the program that starts with these bytes has the note. Linkers put notes within a
    /// program's first page.
    pub fn is_in(&self, first_page: &[u8]) -> bool {
        let mut windows = first_page.windows(self.name.len());
        first_page.starts_with(b"\x7fELF") && windows.any(|window| window == self.name)
    }
}
