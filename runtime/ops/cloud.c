#include "ops/cloud.h"

#include "binding/cloud.h"
#include "core/check.h"
#include "core/device.h"
#include "ops/copy.h"

static mw_status check_shape(const char *op, const char *name, const mw_tensor *tensor, const mw_shape *wanted) {
  if (!mw_same_shape(&tensor->shape, wanted))
    return mw_fail(MW_ERR_SHAPE, "%s: %s must be %s, got %s", op, name, mw_shape_text(wanted).text,
                   mw_shape_text(&tensor->shape).text);
  return MW_OK;
}

static mw_status view_tree(const char *op, const mw_tree *tree, const mw_tensor *beside, mw_tree_view *view) {
  const mw_tensor *records = tree->records, *boxes = tree->boxes;
  MW_TRY(mw_check_inputs(op, MW_TENSORS(records, boxes, beside)));
  int64_t count = mw_count(records) / 4;
  *view = (mw_tree_view){.count = count, .depth = mw_tree_depth(count), .records = records->data, .boxes = boxes->data};
  if (records->dtype != MW_FLOAT64 || boxes->dtype != MW_FLOAT64 || !mw_is_contiguous(records) ||
      !mw_is_contiguous(boxes) || count > INT32_MAX || mw_count(boxes) != (int64_t)12 << view->depth)
    return mw_fail(MW_ERR_ARGUMENT, "%s: the tree is not one that mw_tree_build made", op);
  return MW_OK;
}

/* Runs `plan` on the rows of `input`, into a new float64 tensor. */
static mw_status launch(mw_cloud_plan *plan, const mw_tensor *input, const mw_shape *shape, mw_tensor **out) {
  MW_OWNED mw_tensor *dense = NULL, *result = NULL;
  MW_TRY(mw_dense(input, MW_FLOAT64, &dense));
  MW_TRY(mw_empty(shape, MW_FLOAT64, input->device, &result));
  plan->items = mw_shape_span(shape, 0, shape->rank - 1);
  plan->input_rows = mw_size(input, 0);
  plan->input = dense->data;
  plan->out = result->data;
  MW_TRY(MW_LAUNCH(cloud, input->device, MW_FLOAT64, plan));
  *out = mw_take(&result);
  return MW_OK;
}

mw_status mw_tree_nearest(const mw_tree *tree, const mw_tensor *queries, int64_t k, double radius, mw_tensor **out) {
  MW_REQUIRE(tree, out);
  const char *op = "tree_nearest";
  mw_cloud_plan plan = {.task = MW_CLOUD_NEAREST, .k = k, .radius = radius};
  MW_TRY(view_tree(op, tree, queries, &plan.tree));
  MW_TRY(mw_check_rank(op, "queries", queries, 2, 2, "[q, d]"));
  plan.dimension = mw_size(queries, 1) == 2 ? 2 : 3;
  MW_TRY(check_shape(op, "queries", queries, MW_SHAPE(mw_size(queries, 0), plan.dimension)));
  if (k < 1 || !(radius >= 0))
    return mw_fail(MW_ERR_ARGUMENT, "%s: k must be at least 1, and radius at least 0", op);

  MW_OWNED mw_tensor *rows = NULL;
  MW_TRY(mw_empty(MW_SHAPE(mw_size(queries, 0), k), MW_INT64, queries->device, &rows));
  plan.rows = rows->data;
  MW_TRY(launch(&plan, queries, &rows->shape, &out[1]));
  out[0] = mw_take(&rows);
  return MW_OK;
}

mw_status mw_cloud_features(const mw_tree *tree, const mw_tensor *normals, double radius, mw_tensor **out) {
  MW_REQUIRE(tree, out);
  mw_cloud_plan plan = {.task = MW_CLOUD_FEATURES, .radius = fabs(radius)};
  MW_TRY(view_tree("cloud_features", tree, normals, &plan.tree));
  MW_TRY(check_shape("cloud_features", "normals", normals, MW_SHAPE(plan.tree.count, 3)));
  return launch(&plan, normals, MW_SHAPE(plan.tree.count, MW_FEATURE_LENGTH), out);
}

mw_status mw_cloud_propose(const mw_tensor *matches, int64_t seeds, double tolerance, mw_tensor **out) {
  MW_REQUIRE(out);
  const char *op = "cloud_propose";
  MW_TRY(mw_check_inputs(op, MW_TENSORS(matches)));
  MW_TRY(check_shape(op, "matches", matches, MW_SHAPE(mw_count(matches) / 12, 12)));
  if (seeds > mw_size(matches, 0) || mw_size(matches, 0) > INT32_MAX)
    return mw_fail(MW_ERR_ARGUMENT, "%s: there must be at least as many matches as seeds, and fewer than 2^31", op);
  mw_cloud_plan plan = {.task = MW_CLOUD_PROPOSE, .radius = tolerance};
  return launch(&plan, matches, MW_SHAPE(seeds, MW_PROPOSAL_LENGTH), out);
}

mw_status mw_cloud_pair(const mw_tree *tree, const mw_tensor *weights, const mw_tensor *surfels, const mw_tensor *poses,
                        const mw_tensor *softness, double radius, mw_tensor **out) {
  MW_REQUIRE(tree, out);
  const char *op = "cloud_pair";
  mw_cloud_plan plan = {.task = MW_CLOUD_PAIR, .radius = radius};
  MW_TRY(view_tree(op, tree, surfels, &plan.tree));
  MW_TRY(mw_check_inputs(op, MW_TENSORS(weights, surfels, poses, softness)));
  MW_TRY(check_shape(op, "weights", weights, MW_SHAPE(plan.tree.count)));
  MW_TRY(mw_check_rank(op, "surfels", surfels, 2, 2, "[n, 2 d + 2]"));
  int64_t n = mw_size(surfels, 0), batch = mw_count(softness), d = mw_size(surfels, 1) == 6 ? 2 : 3;
  MW_TRY(check_shape(op, "surfels", surfels, MW_SHAPE(n, 2 * d + 2)));
  MW_TRY(check_shape(op, "poses", poses, MW_SHAPE(batch, d + 1, d + 1)));

  MW_OWNED mw_tensor *dense_weights = NULL, *dense_poses = NULL, *dense_softness = NULL;
  MW_TRY(mw_dense(weights, MW_FLOAT64, &dense_weights));
  MW_TRY(mw_dense(poses, MW_FLOAT64, &dense_poses));
  MW_TRY(mw_dense(softness, MW_FLOAT64, &dense_softness));
  plan.dimension = (int)d;
  plan.weights = dense_weights->data;
  plan.poses = dense_poses->data;
  plan.softness = dense_softness->data;
  return launch(&plan, surfels, MW_SHAPE(batch, n, d * d + d + 2), out);
}
