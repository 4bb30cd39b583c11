/* Array descriptors, for the bind(C) procedures that generator/descriptors.py writes. */
#pragma once

#include "fortran/arguments.h"

/* How gfortran passes an array to a bind(C) procedure: Fortran 2018's CFI_cdesc_t. Its header comes
 * with gfortran, which these bindings do not need. */
typedef struct {
  void* base;
  size_t element_bytes;
  int version;
  signed char rank;
  signed char attribute;
  short type;
  struct {
    ptrdiff_t lower, extent, stride_bytes;
  } dimensions[];
} Descriptor;

static void from_descriptor(const Descriptor* given, FortranArray* array) {
  array->base = given->base;
  array->offset = 0;
  array->element_bytes = given->element_bytes;
  array->version = 0;
  array->rank = given->rank;
  array->type = 0;
  array->attribute = 0;
  array->span = 1;
  for (int index = 0; index < given->rank; ++index) {
    array->dimensions[index].stride = given->dimensions[index].stride_bytes;
    array->dimensions[index].lower = 0;
    array->dimensions[index].upper = given->dimensions[index].extent - 1;
  }
}
