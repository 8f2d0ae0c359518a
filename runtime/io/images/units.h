/* Units as headers spell them. Both functions give 0 for a name that they do not know. */
#ifndef MW_IO_IMAGES_UNITS_H
#define MW_IO_IMAGES_UNITS_H

double mw_millimetres_in(const char *unit);
double mw_seconds_in(const char *unit);

#endif
