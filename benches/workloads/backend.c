/* LLVM's x86-64 back end: compiles the file of LLVM IR named by the first argument to assembly language. */
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/TargetMachine.h>
#include <stdio.h>

int main(int argc, char **argv) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(LLVMGetTargetFromName("x86-64"), "x86_64-linux-gnu", "", "", LLVMCodeGenLevelDefault,
                                LLVMRelocPIC, LLVMCodeModelDefault);
    LLVMMemoryBufferRef source, assembly;
    LLVMModuleRef module;
    char *error = "usage: backend FILE";
    if (argc != 2 || LLVMCreateMemoryBufferWithContentsOfFile(argv[1], &source, &error) ||
        LLVMParseIRInContext(LLVMGetGlobalContext(), source, &module, &error) ||
        LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMAssemblyFile, &error, &assembly)) {
        return fprintf(stderr, "%s\n", error) > 0;
    }
    return fwrite(LLVMGetBufferStart(assembly), LLVMGetBufferSize(assembly), 1, stdout) != 1;
}
