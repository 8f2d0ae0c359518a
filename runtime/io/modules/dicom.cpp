// GDCM behind the table of dicom.h. What the elements mean is the business of io/images/dicom/.
#include "io/modules/dicom.h"

#include <gdcmBitmap.h>
#include <gdcmCSAHeader.h>
#include <gdcmMediaStorage.h>
#include <gdcmReader.h>
#include <gdcmSequenceOfItems.h>

#include <fstream>
#include <map>
#include <memory>

namespace {

const gdcm::Tag pixel_data(0x7fe0, 0x0010);

// GDCM fills in for pixels that are cut off, so the file itself notes a value that runs past its end.
struct watched_file : std::filebuf {
  bool ran_out = false;

  std::streamsize xsgetn(char *into, std::streamsize count) override {
    const std::streamsize tag_bytes = 4, got = std::filebuf::xsgetn(into, count);
    ran_out |= got < count && count > tag_bytes;
    return got;
  }

  // GDCM starts again, with another encoding, on a file that names the wrong one.
  pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode mode) override {
    ran_out &= from != std::ios::beg;
    return std::filebuf::seekoff(offset, from, mode);
  }
};

// Bitmap::GetBuffer ends by handing the pixels to other programs, in temporary files. This keeps to the libraries.
struct decoder : gdcm::Bitmap {
  bool decode(char *into) const {
    bool is_lossy = false;
    return TryJPEGCodec(into, is_lossy) || TryJPEG2000Codec(into, is_lossy) || TryJPEGLSCodec(into, is_lossy) ||
           TryRLECodec(into, is_lossy);
  }
};

} // namespace

struct mw_dicom_file {
  watched_file bytes;
  std::istream stream{&bytes};
  gdcm::Reader reader;
  gdcm::CSAHeader siemens;
  std::map<const gdcm::DataElement *, gdcm::SmartPointer<gdcm::SequenceOfItems>> sequences; // each is parsed once
};

namespace {

const mw_dicom_set *wrap(const gdcm::DataSet &set) {
  return reinterpret_cast<const mw_dicom_set *>(&set);
}

const gdcm::DataElement *find(const mw_dicom_set *wrapped, mw_dicom_tag number) {
  const auto *set = reinterpret_cast<const gdcm::DataSet *>(wrapped);
  const gdcm::Tag tag(number);
  return set && set->FindDataElement(tag) ? &set->GetDataElement(tag) : nullptr;
}

mw_dicom_value value_of(const gdcm::ByteValue *bytes) {
  return bytes ? mw_dicom_value{bytes->GetPointer(), bytes->GetLength()} : mw_dicom_value{};
}

// An exception ends the child, as a failed assertion of GDCM's does, and the parent then blames the file.
mw_dicom_file *open_file(const char *path, bool with_pixels) noexcept {
  auto file = std::make_unique<mw_dicom_file>();
  if (!file->bytes.open(path, std::ios::in | std::ios::binary))
    return nullptr;
  file->reader.SetStream(file->stream);
  if (!(with_pixels ? file->reader.Read() : file->reader.ReadUpToTag(pixel_data, {pixel_data})))
    return nullptr;
  gdcm::File &parsed = file->reader.GetFile();
  // The inflater reads ahead in blocks.
  return file->bytes.ran_out && !parsed.GetHeader().GetDataSetTransferSyntax().IsEncoded() ? nullptr : file.release();
}

void close_file(mw_dicom_file *file) noexcept {
  delete file;
}

const mw_dicom_set *top(mw_dicom_file *file) noexcept {
  return wrap(file->reader.GetFile().GetDataSet());
}

const mw_dicom_set *meta(mw_dicom_file *file) noexcept {
  return wrap(file->reader.GetFile().GetHeader());
}

const mw_dicom_set *item(mw_dicom_file *file, const mw_dicom_set *set, mw_dicom_tag tag, int64_t index) noexcept {
  const gdcm::DataElement *element = find(set, tag);
  if (!element || element->IsEmpty())
    return nullptr;
  auto &items = file->sequences[element];
  if (!items)
    items = element->GetValueAsSQ();
  const bool is_there = items && index < static_cast<int64_t>(items->GetNumberOfItems());
  return is_there ? wrap(items->GetItem(index + 1).GetNestedDataSet()) : nullptr;
}

mw_dicom_value value(const mw_dicom_set *set, mw_dicom_tag tag) noexcept {
  const gdcm::DataElement *element = find(set, tag);
  return value_of(element ? element->GetByteValue() : nullptr);
}

mw_dicom_value siemens_value(mw_dicom_file *file, const char *name) noexcept {
  const gdcm::DataSet &set = file->reader.GetFile().GetDataSet();
  const gdcm::PrivateTag &tag = gdcm::CSAHeader::GetCSAImageHeaderInfoTag();
  const bool is_there = set.FindDataElement(tag) && file->siemens.LoadFromDataElement(set.GetDataElement(tag)) &&
                        file->siemens.FindCSAElementByName(name) && !file->siemens.GetCSAElementByName(name).IsEmpty();
  return value_of(is_there ? file->siemens.GetCSAElementByName(name).GetByteValue() : nullptr);
}

bool is_image(mw_dicom_file *file) noexcept {
  gdcm::MediaStorage kind;
  return kind.SetFromHeader(file->reader.GetFile().GetHeader()) && gdcm::MediaStorage::IsImage(kind);
}

bool decompress(mw_dicom_file *file, const mw_dicom_form *form, char *into, int64_t bytes) noexcept {
  const gdcm::DataElement *pixels = find(top(file), pixel_data.GetElementTag());
  if (!pixels || !pixels->GetSequenceOfFragments())
    return false;
  decoder image;
  image.SetNumberOfDimensions(form->frames > 1 ? 3 : 2);
  image.SetColumns(form->columns);
  image.SetRows(form->rows);
  if (form->frames > 1)
    image.SetDimension(2, form->frames);
  image.SetPixelFormat(
      gdcm::PixelFormat(form->samples, form->bits, form->bits_stored, form->high_bit, form->is_signed));
  image.SetPhotometricInterpretation(form->samples == 1
                                         ? gdcm::PhotometricInterpretation::MONOCHROME2
                                         : gdcm::PhotometricInterpretation::GetPIType(form->photometric));
  image.SetTransferSyntax(file->reader.GetFile().GetHeader().GetDataSetTransferSyntax());
  image.SetDataElement(*pixels);
  // Without a buffer GDCM reads the stream's own header, which may change its idea of the size.
  const auto fits = [&] { return static_cast<int64_t>(image.GetBufferLength()) == bytes; };
  return image.decode(nullptr) && fits() && image.decode(into) && fits();
}

const mw_dicom_module table = {open_file, close_file, top, meta, item, value, siemens_value, is_image, decompress};

} // namespace

extern "C" const void *const mw_module_table = &table;
