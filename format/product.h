/* What a compile can be asked to make. The loader asks, the protocol carries the wish, and the helper grants it. */
#ifndef THAW_FORMAT_PRODUCT_H
#define THAW_FORMAT_PRODUCT_H

enum product {
    PRODUCT_OBJECT,
    PRODUCT_ASSEMBLY,
    PRODUCT_OPTIMISED_IR, /* as text */
    /* For later compiles to inline from: a list of offers, an empty string, and bitcode. An offer is a string that
     * holds an enum offer_kind and then a name. */
    PRODUCT_RUNTIME,
    /* These two run no pass, and take one input. */
    PRODUCT_INPUT_TEXT,
    PRODUCT_INPUT_BITCODE, /* of source */
    PRODUCT_COUNT,
};

/* Even at -O0, a compile takes an `alwaysinline` function, and a C++ inline one, which the host need not have. */
enum offer_kind { OFFER_TO_OPTIMISER = 'o', OFFER_ALWAYS = 'a' };

#endif
