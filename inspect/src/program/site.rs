//! Where in the source an instruction is.

use std::fmt;
use std::rc::Rc;

use super::{Module, Program, library};
use crate::dwarf::{Scope, SourceLine};

/// A point in a function.
#[derive(Clone)]
pub struct Site {
    /// The function's name. In a stripped file it is the function's address there, as in `a.out+0x1139`.
    pub function: Rc<str>,
    /// Known only from DWARF.
    pub line: Option<SourceLine>,
    /// Whether the function came with the toolchain.
    pub is_library: bool,
    /// Whether the compiler copied the function into its caller.
    pub is_inlined: bool,
    pub(crate) scope: Option<Scope>,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.function)?;
        self.line.iter().try_for_each(|line| write!(f, " at {line}"))
    }
}

impl Program {
    /// The functions that the instruction at `address` is in: any inlined ones, innermost first, and then the real one.
    pub fn sites(&self, address: u64) -> Rc<[Site]> {
        self.sites.borrow_mut().entry(address).or_insert_with(|| self.find_sites(address).into()).clone()
    }

    fn find_sites(&self, address: u64) -> Vec<Site> {
        let unknown = Site { function: "??".into(), line: None, is_library: false, is_inlined: false, scope: None };
        let Some(module) = self.module_at(address) else { return vec![unknown] };
        let (linked, dwarf) = (module.linked(address), module.file.dwarf());
        let symbol = self.symbol_at(address).map(|(_, symbol)| symbol.name().clone());
        let is_library = self.is_library_code(module, address);
        let mut line = dwarf.and_then(|dwarf| dwarf.line(linked)).map(|(line, _)| line);
        let mut scopes = dwarf.map(|dwarf| dwarf.scopes(linked)).unwrap_or_default();
        if scopes.is_empty() {
            let start = self.function_range(address).map_or(linked, |function| module.linked(function.start));
            let function = symbol.unwrap_or_else(|| format!("{}+{start:#x}", module.file.name()).into());
            return vec![Site { function, line, is_library, ..unknown }];
        }
        let mut sites = Vec::new();
        while let Some(scope) = scopes.pop() {
            let is_inlined = !scopes.is_empty();
            let qualified_symbol = symbol.clone().filter(|name| !is_inlined && name.contains("::"));
            let name = scope.function.qualified_name().map(Rc::from).or(qualified_symbol);
            let function = name.or_else(|| scope.function.name().map(Rc::from)).unwrap_or(unknown.function.clone());
            let line = std::mem::replace(&mut line, scope.function.call_line());
            let is_library = is_library || line.as_ref().is_some_and(|line| library::is_library_source(&line.file));
            sites.push(Site { function, line, is_library, is_inlined, scope: Some(scope) });
        }
        sites
    }

    pub(crate) fn is_library_code(&self, module: &Module, address: u64) -> bool {
        let (file, symbol) = (&module.file, self.symbol_at(address).map(|(_, symbol)| symbol));
        if file.is_library || symbol.is_some_and(|symbol| symbol.stub_for().is_some()) {
            return true;
        }
        let described = file.dwarf().and_then(|dwarf| dwarf.is_library_code(module.linked(address)));
        described.unwrap_or_else(|| match symbol {
            Some(symbol) if &**symbol.name() == "main" => file.symbols().has_other_main(),
            Some(symbol) if file.symbols().looks_like_library(symbol) => true,
            // If the user's code is described, what is not described was linked in from elsewhere.
            Some(_) => {
                !file.is_dynamic
                    && module.is_executable
                    && file.dwarf().is_some_and(|dwarf| dwarf.describes_users_code())
            }
            None => self.function_range(address).is_some_and(|function| function.start == module.loaded(file.entry)),
        })
    }

    /// The line of an instruction in the user's own code, and whether a statement starts exactly there.
    pub(crate) fn users_line(&self, address: u64) -> Option<(SourceLine, bool)> {
        let module = self.module_at(address).filter(|module| !module.file.is_library)?;
        let (dwarf, linked) = (module.file.dwarf()?, module.linked(address));
        let (line, row) = dwarf.line(linked).filter(|_| dwarf.is_library_code(linked) == Some(false))?;
        (!library::is_library_source(&line.file)).then_some((line, row.is_statement && row.address == linked))
    }
}
