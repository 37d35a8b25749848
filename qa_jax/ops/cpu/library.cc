// What library.py loads. The build compiles this file once for each width of vector.
#include "attention.h"
#include "dense.h"
#include "large_dense.h"
#include "lstm.h"

namespace {

template <typename Kernel>
ffi::Error run(ffi::ThreadPool pool, ffi::RemainingArgs inputs, ffi::RemainingRets outputs,
               ffi::Dictionary settings) {
  Call call(pool, inputs, outputs, settings);
  const Kernel kernel{call};
  call.setting<bool>("backward") ? kernel.backward() : kernel.forward();
  return ffi::Error::Success();
}

auto binding() {
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().RemainingArgs().RemainingRets().Attrs();
}

}  // namespace

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(attention, run<Attention>, binding());
XLA_FFI_DEFINE_HANDLER_SYMBOL(dense, run<Dense>, binding());
XLA_FFI_DEFINE_HANDLER_SYMBOL(large_dense, run<LargeDense>, binding());
XLA_FFI_DEFINE_HANDLER_SYMBOL(lstm, run<Lstm>, binding());

// The floats in this processor's widest vector. It is asked of the narrowest build.
extern "C" int lanes_of_this_processor() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl")) return 16;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return 8;
#endif
  return 4;
}

// Whether the products of bfloat16.h are the quicker ones, as they are from AMD's Zen 4 on.
extern "C" int has_quick_pairs() {
#if defined(__x86_64__) && __has_include(<avx512bf16intrin.h>)
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16");
#else
  return 0;
#endif
}
#pragma GCC visibility pop
