//! The one instruction that compiled code wants and Cranelift lacks. A load is no substitute: the host cannot get far past
//! it until the data has come. It is only a hint, so other hosts go without.

pub const CAN_PREFETCH: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Starts to bring the bytes at a host address into the cache. It changes no register, and never faults.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
pub extern "C" fn prefetch(_: u64) {
    std::arch::naked_asm!("prefetcht0 [rdi]", "ret")
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
pub extern "C" fn prefetch(_: u64) {
    std::arch::naked_asm!("prfm pldl1keep, [x0]", "ret")
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub extern "C" fn prefetch(_: u64) {}
