#include "orc/target.h"

#include "base/strings.h"
#include "orc/memory.h"
#include "orc/tasks.h"

/*
 * LLVM's C API cannot tell a target machine's level of code generation, so this library stands in front of
 * LLVMCreateTargetMachine() and notes the latest ones. A machine that it has not seen gets LLVM's default level.
 */
static struct {
    LLVMTargetMachineRef machine;
    LLVMCodeGenOptLevel level;
} noted[64];
static size_t noted_count;

static LLVMCodeGenOptLevel take_level(LLVMTargetMachineRef machine) {
    LLVMCodeGenOptLevel level = LLVMCodeGenLevelDefault;
    lock();
    for (size_t i = 0; i < COUNT_OF(noted); i++) {
        if (noted[i].machine == machine) {
            noted[i].machine = NULL;
            level = noted[i].level;
        }
    }
    unlock();
    return level;
}

LLVMTargetMachineRef LLVMCreateTargetMachine(LLVMTargetRef kind, const char *triple, const char *cpu,
                                             const char *features, LLVMCodeGenOptLevel level, LLVMRelocMode relocation,
                                             LLVMCodeModel model) {
    LLVMTargetMachineRef machine = host_create_target_machine(kind, __builtin_return_address(0))(
        kind, triple, cpu, features, level, relocation, model);
    lock();
    take_level(machine); /* of an earlier machine at this address */
    size_t place = noted_count++ % COUNT_OF(noted);
    noted[place].machine = machine;
    noted[place].level = level;
    unlock();
    return machine;
}

struct target *target_of_host(const struct host_llvm *llvm) {
    return NEW(struct target, llvm, take_message(llvm, llvm->GetDefaultTargetTriple()),
               .level = LLVMCodeGenLevelDefault);
}

LLVMErrorRef target_data_layout(const struct target *target, char **out) {
    const struct host_llvm *llvm = target->llvm;
    if (!starts_with(target->triple, "x86_64-") || !strstr(target->triple, "-linux") ||
        ends_with(target->triple, "x32"))
        return make_error(llvm, "libthaw-orc runs code for x86_64-linux only, and the target is '%s'", target->triple);
    LLVMTargetRef kind;
    char *message;
    if (llvm->GetTargetFromTriple(target->triple, &kind, &message)) {
        LLVMErrorRef error = make_error(llvm, "%s; call LLVMInitializeNativeTarget() first", message);
        llvm->DisposeMessage(message);
        return error;
    }
    LLVMTargetMachineRef machine = llvm->CreateTargetMachine(kind, target->triple, "", "", LLVMCodeGenLevelNone,
                                                             LLVMRelocDefault, LLVMCodeModelJITDefault);
    if (!machine)
        return make_error(llvm, "LLVM has no code generator for '%s'; call LLVMInitializeNativeTarget() first",
                          target->triple);
    LLVMTargetDataRef layout = llvm->CreateTargetDataLayout(machine);
    *out = take_message(llvm, llvm->CopyStringRepOfTargetData(layout));
    llvm->DisposeTargetData(layout);
    llvm->DisposeTargetMachine(machine);
    return NULL;
}

LLVMErrorRef LLVMOrcJITTargetMachineBuilderDetectHost(struct target **out) {
    *out = target_of_host(CALLERS_LLVM());
    return NULL;
}

static bool is_message(const struct host_llvm *llvm, const char *text, char *message) {
    bool is_same = same_text(text, message);
    llvm->DisposeMessage(message);
    return is_same;
}

static char *cpu_of(const struct host_llvm *llvm, LLVMTargetMachineRef machine) {
    char *name = llvm->GetTargetMachineCPU(machine), *features = llvm->GetTargetMachineFeatureString(machine);
    struct buffer cpu = {0};
    bool is_baseline = !*name || same_text(name, "generic");
    if (!is_message(llvm, name, llvm->GetHostCPUName()) ||
        (*features && !is_message(llvm, features, llvm->GetHostCPUFeatures())))
        buffer_printf(&cpu, "%s%s%s", is_baseline ? "x86-64" : name, *features ? "," : "", features);
    if (cpu.failed)
        give_up("out of memory");
    llvm->DisposeMessage(name);
    llvm->DisposeMessage(features);
    return (char *)cpu.bytes;
}

struct target *LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(LLVMTargetMachineRef machine) {
    const struct host_llvm *llvm = CALLERS_LLVM();
    struct target *target = NEW(struct target, llvm, take_message(llvm, llvm->GetTargetMachineTriple(machine)),
                                cpu_of(llvm, machine), take_level(machine));
    llvm->DisposeTargetMachine(machine);
    return target;
}

void LLVMOrcDisposeJITTargetMachineBuilder(struct target *target) {
    if (!target)
        return;
    free(target->triple);
    free(target->cpu);
    free(target);
}

char *LLVMOrcJITTargetMachineBuilderGetTargetTriple(struct target *target) {
    return target->llvm->CreateMessage(target->triple);
}

void LLVMOrcJITTargetMachineBuilderSetTargetTriple(struct target *target, const char *triple) {
    free(target->triple);
    target->triple = copy_text(triple);
}
