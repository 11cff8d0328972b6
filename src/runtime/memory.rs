//! The allocator. In a large cluster the C library's holds a seventh more.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Makes it return freed pages at once. Otherwise what a checkpoint took stays resident for as long as little else happens.
pub fn give_back_at_once() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
}
