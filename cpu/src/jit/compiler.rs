//! Cranelift, and the thread that runs it.

use std::sync::mpsc::{Receiver, Sender, channel};

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};

use super::emit::translate;
use super::region::Region;
use super::sites::Site;
use super::stubs::{StubCode, Stubs};

/// A region is optimised if it has a float check for every so many instructions.
const SPARSEST_FLOATS: usize = 20;

/// What the emitter must know of the host.
#[derive(Clone)]
pub struct Host {
    /// Without and with the optimiser.
    targets: [OwnedTargetIsa; 2],
    /// That of C functions.
    pub convention: CallConv,
    /// The address of the context, where no register can be reserved for it.
    pub fixed_context: Option<u64>,
    /// Without these, Cranelift would call the host's C library.
    pub has_fused_multiply: bool,
    pub has_rounding: bool,
}

impl Host {
    /// `None` if Cranelift cannot compile for this machine.
    fn detect(context: u64) -> Option<Host> {
        let can_reserve_register = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
        let mut flags = settings::builder();
        for (name, is_on) in [
            ("enable_verifier", cfg!(debug_assertions)),
            ("enable_pinned_reg", can_reserve_register),
            // Tail calls need them.
            ("preserve_frame_pointers", true),
            ("unwind_info", false),
        ] {
            flags.set(name, &is_on.to_string()).ok()?;
        }
        let builder = cranelift_native::builder().ok()?;
        let [quick, isa] = ["none", "speed"].map(|level| {
            flags.set("opt_level", level).ok()?;
            builder.finish(settings::Flags::new(flags.clone())).ok()
        });
        let (quick, isa) = (quick?, isa?);
        let lacks = |name: &str| isa.isa_flags().iter().any(|flag| flag.name == name && flag.as_bool() == Some(false));
        Some(Host {
            convention: isa.default_call_conv(),
            fixed_context: (!can_reserve_register).then_some(context),
            has_fused_multiply: !lacks("has_fma") && !lacks("has_avx"),
            has_rounding: !lacks("has_sse41"),
            targets: [quick, isa],
        })
    }

    /// Machine code that can be placed anywhere, or `None` if this host cannot express the function.
    fn compile(&self, context: &mut cranelift_codegen::Context, function: Function, optimise: bool) -> Option<Vec<u8>> {
        context.clear();
        context.func = function;
        let compiled = context
            .compile(&*self.targets[usize::from(optimise)], &mut ControlPlane::default())
            .map_err(|error| error.inner);
        debug_assert!(!matches!(compiled, Err(cranelift_codegen::CodegenError::Verifier(_))), "{:?}", compiled.err());
        let compiled = compiled.ok().filter(|compiled| compiled.buffer.relocs().is_empty())?;
        Some(compiled.code_buffer().to_vec())
    }
}

pub struct Job {
    pub region: Region,
    /// Site numbers start again from zero when this changes.
    pub epoch: u64,
}

pub struct Compiled {
    pub job: Job,
    pub code: Option<Vec<u8>>,
    pub first_site: usize,
    pub sites: Vec<Site>,
}

/// The thread ends when this is dropped.
pub struct Compiler {
    pub jobs: Sender<Job>,
    /// Has one message, or none if Cranelift cannot compile for this machine.
    pub stubs: Receiver<StubCode>,
    pub results: Receiver<Compiled>,
}

impl Compiler {
    pub fn spawn(context_address: u64) -> Option<Compiler> {
        let (stub_outbox, stubs) = channel();
        let ((jobs, inbox), (outbox, results)) = (channel::<Job>(), channel());
        let work = move || {
            let (host, mut context) = (Host::detect(context_address)?, cranelift_codegen::Context::new());
            let stubs = Stubs::functions(&host).into_iter().map(|stub| host.compile(&mut context, stub, false));
            stub_outbox.send(stubs.collect::<Option<_>>()?).ok()?;
            let (mut epoch, mut next_site) = (0, 0);
            for job in inbox {
                let first_site = if job.epoch == epoch { next_site } else { 0 };
                let (function, sites) = translate(&job.region, &host, first_site);
                (epoch, next_site) = (job.epoch, first_site + sites.len());
                // The emitter leaves the optimiser little to find, except among the constants of float checks.
                let floats = sites.iter().filter(|site| matches!(site, Site::Float(_) | Site::Surprise { .. })).count();
                let has_floats = floats * SPARSEST_FLOATS > job.region.size;
                let code = host.compile(&mut context, function, has_floats);
                outbox.send(Compiled { job, code, first_site, sites }).ok()?;
            }
            Some(())
        };
        std::thread::Builder::new().name("compiler".into()).stack_size(16 << 20).spawn(work).ok()?;
        Some(Compiler { jobs, stubs, results })
    }
}
