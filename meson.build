project(
  'rhofast', 'c', 'cython',
  version: '0.2.0',
  meson_version: '>=1.13',
  default_options: ['buildtype=release'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

# Enough to vectorise. Fast-math would flush subnormals in the host and compile isnan to false.
c_args = cc.get_supported_arguments('-fno-math-errno', '-fno-trapping-math', '-ffp-contract=fast')
cython_args = ['-I', meson.current_source_dir() / 'src', '-Xautotestdict=False']
if not get_option('checked')
  cython_args += ['-Xboundscheck=False', '-Xinitializedcheck=False']
endif

# One source, one module per instruction set. RHOFAST_WIDTH is the doubles in a register.
builds = {'baseline': ['-DRHOFAST_WIDTH=2']}
if host_machine.cpu_family() == 'x86_64' and cc.get_argument_syntax() == 'gcc'
  builds += {
    'avx2': ['-DRHOFAST_WIDTH=4', '-mavx2', '-mfma'],
    'avx512': [
      '-DRHOFAST_WIDTH=8', '-mfma', '-mavx512f', '-mavx512dq', '-mavx512vl',
      '-mprefer-vector-width=512',
    ],
  }
endif

foreach name, flags : builds
  py.extension_module(
    '_core_' + name, 'src/rhofast/_core.pyx',
    c_args: c_args + flags,
    cython_args: cython_args + ['--module-name', 'rhofast._core_' + name],
    limited_api: '3.15', subdir: 'rhofast', install: true,
  )
endforeach

py.extension_module(
  '_cpu', 'src/rhofast/_cpu.pyx',
  c_args: builds.has_key('avx2') ? ['-DRHOFAST_X86_BUILDS'] : [],
  cython_args: cython_args,
  limited_api: '3.15', subdir: 'rhofast', install: true,
)

install_subdir(
  'src/rhofast',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['_entries', '_loops', '__pycache__'],
  exclude_files: ['_core.pyx', '_cpu.pyx'],
)
