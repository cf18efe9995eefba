/* Refuses the device until the products have CUDA kernels. */
#include "ops/matmul/product.h"

tw_status tw_product_plan_cuda(const tw_exec *exec, const tw_product *product, tw_plan *)
{
    return tw_product_run_cuda(exec, product);
}

tw_status tw_product_run_cuda(const tw_exec *, const tw_product *product)
{
    return tw_fail(TW_ERROR_DEVICE, "%s: the device is CUDA, but the products have only CPU kernels", product->op);
}
