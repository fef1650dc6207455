/* The sizes in libthaw-zone.so, for both C and assembly. All of it must fit in the 2 GiB that code can reach. */
#ifndef THAW_LOADER_ZONE_H
#define THAW_LOADER_ZONE_H

#define ZONE_SIZE (384 << 20)
#define ZONE_SLOTS_SIZE (ZONE_SIZE / 8 + 8)
#define ZONE_RESERVE_SIZE (1920 << 20)

#endif
