; What C cannot say, for the fuzzers' seeds: a stack map, a comdat, a landing pad, an ifunc and a common symbol.
$shared = comdat any
@common = common global i32 0
@chosen = ifunc void (), ptr @resolve

define internal ptr @resolve() {
  ret ptr @shared
}

define linkonce_odr void @shared() noinline comdat {
  store i32 1, ptr @common
  ret void
}

define i32 @main(i32 %count) personality ptr @personality {
  call void (i64, i32, ...) @llvm.experimental.stackmap(i64 1, i32 0, i32 %count)
  invoke void @chosen() to label %done unwind label %caught
done:
  ret i32 0
caught:
  landingpad { ptr, i32 } catch ptr null
  ret i32 1
}

declare i32 @personality(...)
declare void @llvm.experimental.stackmap(i64, i32, ...)
