#include "binding.h"

#include <tilewright/formats.h>

#define ARGS tw_decode_args
BIND_OPERATOR(decode, FIELD(TENSOR, x), FIELD(OUTPUT, y), FIELD(INTEGER, dst_type))
#undef ARGS

#define ARGS tw_encode_args
BIND_OPERATOR(encode, FIELD(TENSOR, x), FIELD(OUTPUT, y), FIELD(INTEGER, dst_type))
#undef ARGS

#define ARGS tw_dynamic_mx_quant_args
BIND_OPERATOR(dynamic_mx_quant, FIELD(TENSOR, x), FIELD(OUTPUT, y), FIELD(OUTPUT, mxscale), FIELD(INTEGER, axis),
              FIELD(INTEGER, round_mode), FIELD(INTEGER, dst_type), FIELD(INTEGER, blocksize),
              FIELD(INTEGER, scale_alg))
#undef ARGS

#define ARGS tw_mx_dequant_args
BIND_OPERATOR(mx_dequant, FIELD(TENSOR, x), FIELD(TENSOR, mxscale), FIELD(OUTPUT, y), FIELD(INTEGER, axis),
              FIELD(INTEGER, blocksize), FIELD(INTEGER, dst_type))
#undef ARGS

#define ARGS tw_nz_pack_args
BIND_OPERATOR(nz_pack, FIELD(TENSOR, x), FIELD(OUTPUT, y))
#undef ARGS

#define ARGS tw_trans_quant_param_args
BIND_OPERATOR(trans_quant_param, FIELD(TENSOR, scale), FIELD(TENSOR, offset), FIELD(OUTPUT, y),
              FIELD(INTEGER, round_mode))
