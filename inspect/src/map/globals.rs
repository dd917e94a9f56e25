//! The user's own functions and global variables.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Global, Region};
use crate::Scene;
use crate::dwarf::Entry;
use crate::pointers::Atlas;
use crate::program::{Module, Symbol, UsersSymbol, library};
use crate::stack::{Pointee, declaration};
use crate::text::unit_file_name;
use crate::value::{Shape, Type, Value};

/// About how many characters a value gets.
const ROOM: usize = 40;

impl Scene<'_> {
    /// Adds the user's symbols to a region. Only the first `most` are described, since that takes time.
    pub(super) fn add_globals(&self, region: &mut Region, most: usize, atlas: &Atlas) {
        let (mut count, mut bytes) = (0, 0u64);
        for module in self.program.modules().iter().filter(|module| !module.file.is_library) {
            let all = module.file.users_symbols.get_or_init(|| self.users_symbols(module));
            for (range, symbol, entry) in
                all.iter().filter(|(range, ..)| (region.start..region.end).contains(&module.loaded(range.start)))
            {
                (count, bytes) = (count + 1, bytes.saturating_add(range.end - range.start));
                region
                    .symbols
                    .extend((count <= most).then(|| self.global(module, range, symbol, entry.as_ref(), atlas)));
            }
        }
        region.omitted = count - region.symbols.len();
        region.library_bytes = self.named_bytes(region).saturating_sub(bytes);
    }

    fn users_symbols(&self, module: &Module) -> Vec<UsersSymbol> {
        let (symbols, dwarf) = (module.file.symbols(), module.file.dwarf());
        let described = BTreeMap::from_iter(dwarf.into_iter().flat_map(|dwarf| dwarf.globals()));
        // If the user's code is described, what is not described was linked in from elsewhere.
        let trusts_names = module.file.is_dynamic || dwarf.is_none_or(|dwarf| !dwarf.describes_users_code());
        let own = symbols.distinct().filter_map(|(range, symbol)| {
            let is_reserved = library::is_library_name(symbol.name()) && &**symbol.name() != "_start";
            let entry = described.get(&range.start).filter(|_| !is_reserved);
            let is_users = match symbol.is_code {
                true => !is_reserved && !self.program.is_library_code(module, module.loaded(range.start)),
                false => {
                    entry.is_some() || (trusts_names || symbol.range.is_empty()) && !symbols.looks_like_library(symbol)
                }
            };
            is_users.then(|| (range, symbol.clone(), entry.cloned()))
        });
        own.collect()
    }

    fn global(
        &self,
        module: &Module,
        range: &Range<u64>,
        symbol: &Symbol,
        entry: Option<&Entry>,
        atlas: &Atlas,
    ) -> Global {
        let (address, size) = (module.loaded(range.start), range.end - range.start);
        let value = (!symbol.is_code).then(|| Value::at(entry.map_or_else(|| Type::untyped(size), Type::of), address));
        let is_pointer =
            |value: &&Value| matches!(value.of_type.shape(), Shape::Pointer(_)) || entry.is_none() && size == 8;
        let target = value.as_ref().filter(is_pointer).and_then(|_| self.word(address));
        let source = || {
            entry.map(Entry::unit_name).or_else(|| module.file.dwarf()?.unit_name(range.start)).or(symbol.file.clone())
        };
        let object = module.file.origins.get(range.start).map(|origin| origin.object.clone()).or_else(source);
        let name = entry
            .and_then(Entry::name)
            .filter(|_| !symbol.name().contains("::"))
            .unwrap_or_else(|| symbol.name().to_string());
        let type_name = entry.map(|entry| Type::of(entry).name());
        Global {
            declaration: if symbol.is_code {
                format!("{name}()")
            } else {
                declaration(type_name.as_deref().unwrap_or_default(), &name)
            },
            name,
            address,
            size,
            type_name,
            value: value.map(|value| value.show(self.memory, ROOM, entry.is_none())),
            points_to: target.and_then(|address| Some(Pointee { address, name: atlas.describe(address)? })),
            object: object.map(|path| unit_file_name(&path).into()),
        }
    }
}
