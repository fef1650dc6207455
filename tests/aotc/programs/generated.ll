; IR that only a front end of one's own would write. It names no target, and main returns 0 if all is well.

$"group with space" = comdat any

@0 = private global i32 1
@"quote\22d" = global i32 2
@"9lives" = internal constant [2 x i32] [i32 3, i32 4]
@second = alias i32, getelementptr (i32, ptr @"9lives", i64 1)
@"\CF\80" = global i32 5
@local_exec = thread_local(localexec) global i32 6
@initial_exec = internal thread_local(initialexec) global i32 7
@environ = external dso_local global ptr
@relative = constant i32 trunc (i64 sub (i64 ptrtoint (ptr dso_local_equivalent @"a,b" to i64),
                                         i64 ptrtoint (ptr @relative to i64)) to i32)
@started = internal global i32 0
@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 65535, ptr @start, ptr null}]
@llvm.used = appending global [1 x ptr] [ptr @"thaw.body.start"], section "llvm.metadata"

declare dso_local i32 @abs(i32)

define private void @start() {
  store volatile i32 8, ptr @started
  ret void
}

define internal void @"thaw.body.start"() noinline {
  ret void
}

define private i32 @1() noinline {
  %value = load volatile i32, ptr @0
  ret i32 %value
}

define linkonce_odr i32 @"group with space"() noinline comdat {
  %value = load volatile i32, ptr @"quote\22d"
  ret i32 %value
}

define i32 @"a,b"() noinline {
  %value = load volatile i32, ptr @second
  ret i32 %value
}

define i32 @"operator#\0A;"() noinline {
  %value = load volatile i32, ptr @"\CF\80"
  ret i32 %value
}

define i32 @"\01unmangled"() noinline {
  %a = load volatile i32, ptr @local_exec
  %b = load volatile i32, ptr @initial_exec
  %sum = add i32 %a, %b
  ret i32 %sum
}

define i32 @".Lnot_a_label"() noinline {
  %value = load volatile i32, ptr @started
  ret i32 %value
}

define i32 @pinned_with_prefix() noinline prefix i32 9 {
  %place = getelementptr i32, ptr @pinned_with_prefix, i64 -1
  %value = load volatile i32, ptr %place
  ret i32 %value
}

define tailcc i32 @few(i32 %n) noinline {
  %result = musttail call tailcc i32 @many(i32 %n, i64 1, i64 2, i64 3, i32 10)
  ret i32 %result
}

define tailcc i32 @many(i32 %n, i64, i64, i64, i32 %last) noinline {
  %done = icmp eq i32 %n, 0
  br i1 %done, label %stop, label %again
again:
  %less = sub i32 %n, 1
  %result = musttail call tailcc i32 @few(i32 %less)
  ret i32 %result
stop:
  ret i32 %last
}

define i32 @with_stack_map(i32 %n) noinline {
  call void (i64, i32, ...) @llvm.experimental.stackmap(i64 1, i32 8, i32 %n)
  ret i32 %n
}

define i32 @main() {
  %by_offset = call ptr @llvm.load.relative.i32(ptr @relative, i32 0)
  %slot = alloca ptr
  store volatile ptr @abs, ptr %slot
  %abs = load volatile ptr, ptr %slot
  %variables = load volatile ptr, ptr @environ
  %has_variables = icmp ne ptr %variables, null

  %v1 = call i32 @1()
  %v2 = call i32 @"group with space"()
  %v4 = call i32 %by_offset()
  %v5 = call i32 @"operator#\0A;"()
  %v13 = call i32 @"\01unmangled"()
  %v8 = call i32 @".Lnot_a_label"()
  %v9 = call i32 @pinned_with_prefix()
  %v10 = call tailcc i32 @few(i32 20)
  %v11 = call i32 @with_stack_map(i32 11)
  %v12 = call i32 %abs(i32 -12)

  %s1 = add i32 %v1, %v2
  %s2 = add i32 %s1, %v4
  %s3 = add i32 %s2, %v5
  %s4 = add i32 %s3, %v13
  %s5 = add i32 %s4, %v8
  %s6 = add i32 %s5, %v9
  %s7 = add i32 %s6, %v10
  %s8 = add i32 %s7, %v11
  %sum = add i32 %s8, %v12
  %error = sub i32 %sum, 75
  %status = select i1 %has_variables, i32 %error, i32 1
  ret i32 %status
}
