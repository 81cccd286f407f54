# --with-ompi-source: adds the headers of an Open MPI source tree to OMPI_CPPFLAGS.
AC_DEFUN([OURIB_OMPI_SOURCE], [
    ourib_source=`cd "$with_ompi_source" 2>/dev/null && pwd`
    AS_IF([test ! -f "$ourib_source/opal/mca/btl/btl.h"],
        [AC_MSG_ERROR([--with-ompi-source: $with_ompi_source is not an Open MPI source tree])])
    AS_IF([test ! -f "$ourib_source/opal/include/opal_config.h"],
        [AC_MSG_ERROR([--with-ompi-source: first run, in $ourib_source,
  ./configure `ourib_ompi_fact config:cli`])])
    OMPI_CPPFLAGS="-isystem $ourib_source -isystem $ourib_source/opal/include"
])
