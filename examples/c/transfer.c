/* Trajectory transfer from C. A robot was shown how to grasp a rope that lay in three shapes. It now sees a rope that
 * lies a little differently, finds the demonstration that fits, and warps that one's gripper path into the new scene.
 *
 *     cc -std=c11 transfer.c $(pkg-config --cflags --libs moonwarp) -lm -o transfer
 */
#include <moonwarp/moonwarp.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEMONSTRATIONS = 3, POINTS = 120, STEPS = 20, GRASPED_POINT = 30 };

/* Along its length, from s = -1/2 to 1/2, a rope's heading is turn + curl s + wave cos(2 pi s). */
typedef struct rope {
  const char *name;
  double turn, curl, wave;
} rope;

/* Points in metres, with z up. */
typedef struct cloud {
  float at[POINTS][3];
} cloud;

static void check(mw_status status) {
  if (status != MW_OK) {
    fprintf(stderr, "transfer: %s\n", mw_last_error());
    exit(EXIT_FAILURE);
  }
}

static cloud lay_out(rope shape, double x, double y) {
  const double pi = acos(-1);
  cloud points;
  for (int i = 0; i < POINTS; i++) {
    double s = (i + 0.5) / POINTS - 0.5;
    double heading = shape.turn + shape.curl * s + shape.wave * cos(2 * pi * s);
    x += cos(heading) / POINTS;
    y += sin(heading) / POINTS;
    points.at[i][0] = (float)x;
    points.at[i][1] = (float)y;
    points.at[i][2] = (float)(0.75 + 0.005 * sin(40 * s));
  }
  return points;
}

static mw_tensor *tensor_of_points(const void *values, int64_t count) {
  mw_tensor *tensor;
  check(mw_from_host(values, &(mw_shape){.rank = 2, .size = {count, 3}}, MW_FLOAT32, MW_CPU, &tensor));
  return tensor;
}

/* The gripper comes down from 20 cm above the rope. */
static void demonstrate(mw_library *library, rope shape) {
  cloud points = lay_out(shape, 0, 0);
  const float *grasp = points.at[GRASPED_POINT];
  float path[STEPS][3];
  for (int step = 0; step < STEPS; step++) {
    path[step][0] = grasp[0];
    path[step][1] = grasp[1];
    path[step][2] = grasp[2] + 0.2F * (float)(STEPS - 1 - step) / (STEPS - 1);
  }
  mw_tensor *seen = tensor_of_points(points.at, POINTS);
  mw_tensor *steps = tensor_of_points(path, STEPS);
  check(mw_library_add(library, seen, steps));
  mw_release(seen);
  mw_release(steps);
}

static void read_part(const mw_match *match, mw_match_part part, void *values) {
  mw_tensor *tensor;
  check(mw_match_get(match, part, &tensor));
  check(mw_to_host(tensor, values));
  mw_release(tensor);
}

int main(void) {
  const rope shown[DEMONSTRATIONS] = {{"arc", 0, 1, 0}, {"horseshoe", 0, 4.5, 0}, {"snake", 0, 0, 1.3}};
  mw_library *library;
  check(mw_library_new(MW_CPU, NULL, &library));
  for (int i = 0; i < DEMONSTRATIONS; i++)
    demonstrate(library, shown[i]);

  cloud now = lay_out((rope){"scene", 0.15, 0.3, 1.2}, 0.3, -0.2);
  mw_tensor *scene = tensor_of_points(now.at, POINTS);
  mw_match *match;
  check(mw_library_register(library, scene, &match));

  float scores[DEMONSTRATIONS], paths[DEMONSTRATIONS][STEPS][3];
  read_part(match, MW_MATCH_SCORES, scores);
  read_part(match, MW_MATCH_STEPS, paths);
  int best = 0;
  for (int i = 0; i < DEMONSTRATIONS; i++) {
    printf("%-10s scores %.4f\n", shown[i].name, scores[i]);
    best = scores[i] < scores[best] ? i : best;
  }

  const float *grasp = paths[best][STEPS - 1], *wanted = now.at[GRASPED_POINT];
  float miss = hypotf(hypotf(grasp[0] - wanted[0], grasp[1] - wanted[1]), grasp[2] - wanted[2]);
  printf("Following %s, the gripper closes at (%.3f, %.3f, %.3f), %.1f mm from the same spot of the rope.\n",
         shown[best].name, grasp[0], grasp[1], grasp[2], 1000 * miss);

  mw_match_release(match);
  mw_release(scene);
  mw_library_release(library);
  return EXIT_SUCCESS;
}
