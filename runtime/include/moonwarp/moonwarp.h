/* The whole interface. The cdef follows this order, so a header stands after those that it needs. */
#ifndef MOONWARP_H
#define MOONWARP_H

#include "moonwarp/status.h"

#include "moonwarp/runtime.h"

#include "moonwarp/tensor.h"

#include "moonwarp/alignment.h"
#include "moonwarp/archive.h"
#include "moonwarp/cloud.h"
#include "moonwarp/field.h"
#include "moonwarp/geometry.h"
#include "moonwarp/glimpse.h"
#include "moonwarp/grad.h"
#include "moonwarp/hdf5.h"
#include "moonwarp/image.h"
#include "moonwarp/index.h"
#include "moonwarp/itk.h"
#include "moonwarp/library.h"
#include "moonwarp/linalg.h"
#include "moonwarp/math.h"
#include "moonwarp/partition.h"
#include "moonwarp/points.h"
#include "moonwarp/pooling.h"
#include "moonwarp/random.h"
#include "moonwarp/resample.h"
#include "moonwarp/spline.h"
#include "moonwarp/view.h"

#include "moonwarp/filter.h"
#include "moonwarp/pad.h"

#endif
