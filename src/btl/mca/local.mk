mca_btl_ourib_so_SOURCES += src/btl/mca/params.c src/btl/mca/params.h
