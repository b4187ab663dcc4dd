//! Advice to the kernel about memory.

/// Maps the pages behind `bytes` in one call, where reading them would take a page fault for each.
/// This only saves time, so it is no fault if the kernel is too old to do it.
pub(crate) fn map_for_reading(bytes: &[u8]) {
    let offset_in_page = bytes.as_ptr().addr() % rustix::param::page_size();
    let page = bytes
        .as_ptr()
        .wrapping_sub(offset_in_page)
        .cast_mut()
        .cast();
    // SAFETY: MADV_POPULATE_READ changes neither the content nor the protection of any memory, and
    // every page in the range holds a part of `bytes`.
    unsafe { libc::madvise(page, offset_in_page + bytes.len(), libc::MADV_POPULATE_READ) };
}
