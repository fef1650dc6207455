/* The zone libraries' sizes, for C and assembly. All that code refers to must lie within 2 GiB of it. */
#ifndef THAW_LOADER_SPACE_ZONE_H
#define THAW_LOADER_SPACE_ZONE_H

/* Of the largest library for ordinary modules. The others are smaller by a power of two. */
#define ZONE_SIZE (384 << 20)
#define ZONE_RESERVE_SIZE (1920 << 20)

/* Of the library for modules with more data than that one takes. */
#define WIDE_RESERVE_SIZE ((2047 << 20) + (960 << 10))

/* In whole pages. */
#define SLOTS_SIZE(zone_size) ((zone_size) / 8)

#endif
