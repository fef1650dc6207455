/*
 * clang is only Thaw's front end, so a flag reaches the code in one of two ways: clang writes it into the IR of a
 * source file, or aotc/flags.c reads it. The table lists the second kind, and the flags that neither way honours. Any
 * other flag goes to clang, which refuses what it does not know. With no source to give clang, it is refused here.
 */
#include "format/flags.h"

#include "base/error.h"
#include "base/strings.h"

#include <ctype.h>
#include <stdio.h>

#define LANGUAGES "c c++ ir none cpp-output c++-cpp-output objective-c objective-c++"

enum { TAKER_PIPELINE = TAKER_COMPILE | TAKER_LOAD, TAKER_ANY = TAKER_PIPELINE | TAKER_CC };
enum { INPUT_NONE = 0, INPUT_COMPILED = INPUT_IR | INPUT_SOURCE };
enum { WARN = 0 };

struct rule {
    const char *flags; /* for is_one_of() */
    unsigned takers;   /* to whom the rule applies */
    unsigned inputs;   /* the flag takes effect if there is one of these */
    int otherwise;     /* WARN where the program means the same without the flag, or else the refusal's code */
    const char *cause;
};

/* The first rule that applies is the one that counts. */
static const struct rule rules[] = {
    /* These ask for what Thaw does anyway, or for nothing. */
    {"-pthread -pipe -w -Qunused-arguments -Wa,--noexecstack -gz=none -mtls-dialect=gnu -mcmodel=small "
     "-fbasic-block-sections=none -fveclib=none -falign-loops=0 -falign-loops=1",
     TAKER_ANY, INPUT_ANY, WARN, NULL},
    {"-x*", TAKER_ANY, INPUT_ANY, WARN, NULL}, /* see check_languages() */
    {"-c -o* --bind=* --source-name=* --before-link --at-link -flto -flto=* -mllvm -ffile-prefix-map=* "
     "-fdebug-prefix-map=*",
     TAKER_COMPILE, INPUT_ANY, WARN, NULL},
    {"-O -O0 -O1 -O2 -O3 -O4 -O5 -O6 -O7 -O8 -O9 -Os -Oz -Og -Ofast -march=* -fthaw-ir -fno-thaw-ir -fPIC -fpic "
     "-fPIE -fpie -fno-lto -ffunction-sections -fdata-sections -fno-data-sections -funroll-loops -fno-unroll-loops "
     "-fvectorize -fno-vectorize -ftree-vectorize -fno-tree-vectorize -fslp-vectorize -fno-slp-vectorize "
     "-ftree-slp-vectorize -fno-tree-slp-vectorize",
     TAKER_PIPELINE, INPUT_COMPILED, WARN, "the files are compiled already"},

    /* These belong to other tools. */
    {"-E -S -M -MM -emit-* -fsyntax-only -fdriver-only -fmodule-header* -shared --analyze --precompile -###",
     TAKER_COMPILE, INPUT_NONE, THAW_EINVAL, "thaw compile only makes objects; use thaw-cc"},
    {"-E -S -M* -c -o* -emit-* -fsyntax-only -fdriver-only -fmodule-header* -shared --analyze --precompile -###",
     TAKER_LOAD, INPUT_NONE, THAW_EINVAL, "a load writes no file; use 'thaw compile' or thaw-cc"},
    {"-mllvm -undef -", TAKER_LOAD, INPUT_NONE, THAW_EINVAL, "a load cannot take it; give it to 'thaw compile'"},
    {"-Wl,* -Xlinker -z -T* -e -rpath -static* -nostdlib -nodefaultlibs -nostartfiles -unwindlib=*", TAKER_LOAD,
     INPUT_NONE, THAW_EINVAL, "it is for a linker, and a load runs none; leave it out, or link with thaw-cc"},
    {"-l* -L* -u*", TAKER_LOAD, INPUT_ANY, WARN, NULL},
    {"-undef", TAKER_COMPILE, INPUT_SOURCE, WARN, "no file is source"},
    {"-l* -L* -u* -Wl,* -Xlinker -z -T* -e -rpath -static* -nostdlib -nodefaultlibs -nostartfiles -rdynamic -pie "
     "-no-pie -s -fuse-ld=*",
     TAKER_PIPELINE, INPUT_NONE, WARN, "it is for a linker, and none runs"},

    /* thaw-cc honours these, by leaving the optimiser or the whole file to clang. */
    {"-fsanitize=* -fsanitize-coverage* -fexperimental-sanitize-metadata=* --coverage -coverage -ftest-coverage "
     "-fcoverage-mapping -fprofile-* -fcs-profile-* -fauto-profile* -fpseudo-probe-for-profiling -fmemory-profile* "
     "-fxray-instrument -pg -p -fpass-plugin=* -fenable-matrix -fwhole-program-vtables "
     "-fvirtual-function-elimination -femulated-tls -fsjlj-exceptions -fseh-exceptions -fwasm-exceptions "
     "-fsplit-stack",
     TAKER_PIPELINE, INPUT_NONE, THAW_EUNSUPPORTED,
     "needs clang's own passes or runtime, which Thaw does not run; use thaw-cc"},
    {"-Rpass* -fstack-usage -fsave-optimization-record* -foptimization-record-* -fveclib=* -fmerge-functions "
     "-floop-interchange -fexperimental-loop-fusion -fsplit-machine-functions -fbasic-block-* -fms-hotpatch "
     "-mcmodel=* -fno-use-init-array -fno-integrated-as -no-integrated-as -Wa,* -Xassembler "
     "-mbranches-within-32B-boundaries -malign-branch* -mpad-max-prefix-size=* -gdwarf-aranges "
     "-fdebug-types-section",
     TAKER_PIPELINE, INPUT_NONE, WARN, "it is for clang's own back end, which only thaw-cc uses"},
    {"-fno-pic -fno-PIC -fno-pie -fno-PIE", TAKER_PIPELINE, INPUT_NONE, WARN, "the code is position-independent"},
    {"-flto -flto=*", TAKER_LOAD, INPUT_NONE, WARN,
     "each file is optimised on its own; 'thaw compile' and thaw-cc optimise files together"},

    /* Nothing honours these. */
    {"-gsplit-dwarf -gsplit-dwarf=* -gz -gz=*", TAKER_ANY, INPUT_NONE, WARN,
     "debug information stays in the object, uncompressed"},
    {"-falign-loops=* -mtls-dialect=* -fno-zero-initialized-in-bss -fstack-size-section -faddrsig -fjmc "
     "-fforce-dwarf-frame -fno-unique-section-names -fseparate-named-sections -fembed-bitcode* -mrelax-all",
     TAKER_ANY, INPUT_NONE, WARN, "Thaw's code generator has no such setting"},
    {"*", TAKER_CC, INPUT_ANY, WARN, NULL},

    /* These go to clang. */
    {"-std=c++* -std=gnu++*", TAKER_PIPELINE, INPUT_CXX, WARN, "no file is C++ source"},
    {"-std=*", TAKER_PIPELINE, INPUT_C, WARN, "no file is C source"},
    {"-D* -U* -I* -include* -imacros* -isystem* -iquote* -idirafter* -isysroot* --sysroot* -nostdinc* -stdlib=* -ansi "
     "-pedantic* -W* -M* -g -g0 -g1 -g2 -g3 -ggdb* -gdwarf* -gline-* -fcolor-diagnostics -fdiagnostics-* "
     "-ffile-prefix-map=* -fdebug-prefix-map=* -fmacro-prefix-map=*",
     TAKER_PIPELINE, INPUT_SOURCE, WARN, "no file is source"},
    {"*", TAKER_PIPELINE, INPUT_SOURCE, THAW_EINVAL,
     "only clang could take this flag, and no file is source; leave it out, or give it where the source is compiled"},
};

/* cc takes these at a link too, so one list of flags often serves for compiling objects and for loading them. */
static const struct rule for_objects = {"-f* -m*", TAKER_LOAD, INPUT_NONE, WARN, "the files are compiled already"};

bool flag_takes_value(const char *word) {
    return is_one_of(word, "-o -x -D -U -I -F -B -L -l -u -z -T -e -MF -MT -MQ -MJ -include -include-pch -imacros "
                           "-isystem -iquote -idirafter -iprefix -iwithprefix -iwithprefixbefore -isysroot "
                           "-cxx-isystem -ivfsoverlay --sysroot -target -arch -Xclang -Xpreprocessor -Xassembler "
                           "-Xlinker -mllvm -rpath --param --config --serialize-diagnostics -resource-dir "
                           "-working-directory");
}

const char *source_language(const char *name) {
    const char *suffix = strrchr(name, '.');
    if (suffix && is_one_of(suffix, ".c .i"))
        return "c";
    return suffix && is_one_of(suffix, ".cc .cp .cpp .cxx .c++ .C .CC .CPP .ii") ? "c++" : NULL;
}

const char *guess_language(const char *text, size_t size) {
    size_t start = byte_order_mark_size(text, size);
    while (start < size && isspace((unsigned char)text[start]))
        start++;
    char first[sizeof "source_filename="];
    snprintf(first, sizeof first, "%.*s", (int)(size - start < sizeof first ? size - start : sizeof first),
             text + start);
    first[strcspn(first, " \t\r\n=")] = 0;
    return is_one_of(first, ";* @* %* $* !* define declare target source_filename attributes module") ? "ir" : "c";
}

enum input_kind input_kind_of(const char *name, const char *language) {
    if (!language || !strcmp(language, "none"))
        language = source_language(name);
    if (!language || !strcmp(language, "ir"))
        return INPUT_IR;
    return strstr(language, "++") ? INPUT_CXX : INPUT_C;
}

static const struct rule *find_rule(enum flag_taker taker, const char *flag) {
    const struct rule *rule = rules;
    while (!(rule->takers & taker) || !is_one_of(flag, rule->flags))
        rule++;
    return rule;
}

bool is_cc_flag(const char *word) {
    return strcmp(find_rule(TAKER_LOAD, word)->flags, "*") != 0 || is_one_of(word, "-f* -m* -g* -O*") ||
           flag_takes_value(word);
}

static bool is_file(const char *word) {
    return word[0] != '-' || !word[1];
}

/* A language is for the files that follow it. One that comes before all files is for a load's own input too. */
static int check_languages(const char *const *words, unsigned inputs, const char *name, struct buffer *warnings) {
    const char *unused = NULL;
    bool compiles = inputs & INPUT_COMPILED;
    for (bool is_first = true; *words; words += 1 + flag_takes_value(*words)) {
        if (is_file(*words)) {
            unused = compiles ? NULL : unused;
            is_first = false;
        } else if (words[0][1] == 'x') {
            const char *language = words[0][2] ? *words + 2 : words[1];
            if (!is_one_of(language, LANGUAGES))
                return fail(THAW_EINVAL, "-x %s: not a language that Thaw compiles; say c, c++, ir or none", language);
            unused = (is_first && compiles) || !strcmp(language, "none") ? NULL : language;
            is_first = false;
        }
    }
    if (unused && warnings)
        buffer_printf(warnings, "%s: warning: -x %s has no effect: no file that is to be compiled follows it\n", name,
                      unused);
    return 0;
}

int check_flags(enum flag_taker taker, const char *const *words, unsigned inputs, const char *name,
                struct buffer *warnings) {
    for (const char *const *word = words; *word; word += 1 + flag_takes_value(*word)) {
        if (flag_takes_value(*word) && !word[1])
            return fail(THAW_EINVAL, "%s: needs a value after it", *word);
        if (is_one_of(*word, "-w -Qunused-arguments"))
            warnings = NULL;
    }
    for (const char *const *word = words; *word; word += 1 + flag_takes_value(*word)) {
        if (is_file(*word) && (taker != TAKER_LOAD || **word != '-')) /* a load cannot read standard input */
            continue;
        const char *flag = !strcmp(*word, "-Xclang") && is_one_of(word[1], "-f*") ? word[1] : *word;
        const struct rule *rule = find_rule(taker, flag);
        if (rule->inputs & inputs)
            continue;
        if (inputs == INPUT_OBJECT && rule->inputs == INPUT_SOURCE && is_one_of(flag, for_objects.flags))
            rule = &for_objects;
        if (rule->otherwise != WARN)
            return fail(rule->otherwise, "%s: %s", flag, rule->cause);
        if (warnings)
            buffer_printf(warnings, "%s: warning: %s has no effect: %s\n", name, flag, rule->cause);
    }
    return taker == TAKER_CC ? 0 : check_languages(words, inputs, name, warnings);
}
