/* Reads PyTorch's tensors and streams through DLPack's C exchange API, without linking against PyTorch. */
#pragma once

#include <Python.h>

#include <tilewright/core.h>

typedef struct torch_device {
    int32_t type; /* A tw_device. */
    int32_t index;
} torch_device;

typedef struct operand_name {
    const char *op, *name;
    Py_ssize_t index; /* Its place in a list, or -1. */
} operand_name;

typedef struct short_text {
    char text[64];
} short_text;
short_text operand_text(operand_name name);
short_text device_text(torch_device device);

/* Raises "op: name " and then the text, formatted as by PyUnicode_FromFormat. Returns false. */
bool refuse_operand(PyObject *exception, operand_name name, const char *format, ...);

/* Must come before the two below. All three return false with an exception set. */
bool bind_torch(PyObject *torch_tensor_type);

/* `value` is a tensor, or (tensor, tw_dtype). `object` is then the tensor, borrowed. */
bool read_torch_tensor(operand_name name, PyObject *value, tw_tensor *tensor, torch_device *device, PyObject **object);

bool read_current_stream(torch_device device, void **stream);
